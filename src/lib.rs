mod admission;
mod cluster;
mod config;
mod engine;
mod model;
mod objects;
mod pki;
mod rules;

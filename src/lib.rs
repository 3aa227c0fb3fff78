mod cluster;
mod config;
mod engine;
mod model;
mod pki;
mod rules;

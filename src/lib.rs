mod cluster;
mod config;
mod engine;
mod model;
mod rules;

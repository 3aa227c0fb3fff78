mod cluster;
mod config;
mod model;

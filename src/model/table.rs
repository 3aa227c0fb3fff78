//! The tables that are built into the program.

use serde::de::{DeserializeOwned, Error};

/// By way of a JSON value, because each type that is read straight from YAML adds a copy of that
/// reader to the image.
pub fn read<T: DeserializeOwned>(yaml: &str) -> Result<T, serde_saphyr::Error> {
    T::deserialize(&serde_saphyr::from_str::<serde_json::Value>(yaml)?).map_err(Error::custom)
}

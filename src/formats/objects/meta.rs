//! `metadata`, and string maps.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::lenient::Quoted;
use crate::model::labels::{Labels, OwnLabels};
use crate::model::object::ALLOW_ANNOTATION;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta<'a> {
    #[serde(default)]
    pub labels: OwnLabels,
    #[serde(borrow)]
    pub name: Option<Text<'a>>,
    #[serde(borrow)]
    pub uid: Option<Text<'a>>,
    #[serde(borrow)]
    pub resource_version: Option<Text<'a>>,
    #[serde(borrow)]
    pub annotations: Option<Pairs<Text<'a>>>,
    #[serde(borrow)]
    pub finalizers: Option<Vec<Text<'a>>>,
    #[serde(borrow)]
    pub deletion_timestamp: Option<Text<'a>>,
}

/// A string that is borrowed unless it has escapes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A map of strings in the order written. A null value is the empty string, as it is in Go.
#[derive(Debug, Default)]
pub struct Pairs<T>(pub Vec<(T, T)>);

impl Meta<'_> {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        let pairs = &self.annotations.as_ref()?.0;
        pairs.iter().find(|(own, _)| &**own == key).map(|(_, value)| &**value)
    }
}

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Pairs<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PairsVisitor(PhantomData))
    }
}

struct PairsVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for PairsVisitor<T> {
    type Value = Pairs<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Pairs<T>, A::Error> {
        let mut pairs = Vec::new();
        while let Some((key, value)) = map.next_entry::<T, Option<T>>()? {
            pairs.push((key, value.unwrap_or_default()));
        }
        Ok(Pairs(pairs))
    }
}

/// Of an object's metadata, only what can exempt it.
#[derive(Default, Deserialize)]
pub struct Exemption {
    #[serde(default)]
    pub labels: OwnLabels,
    annotations: Option<Pairs<Box<str>>>,
}

impl Exemption {
    pub fn rules(&self) -> Option<Box<str>> {
        let mut pairs = self.annotations.as_ref()?.0.iter();
        pairs.find(|(key, _)| **key == *ALLOW_ANNOTATION).map(|(_, rules)| rules.clone())
    }
}

/// A value that is not a string is no label, and does not make the object unreadable.
impl<'de> Deserialize<'de> for OwnLabels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = Option::<Pairs<Quoted>>::deserialize(deserializer)?.unwrap_or_default().0;
        Ok(Self::new(pairs.iter().filter_map(|(key, value)| key.text().zip(value.text()))))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Pairs::<Text>(pairs) = Pairs::deserialize(deserializer)?;
        Ok(pairs.iter().map(|(key, value)| (&**key, &**value)).collect())
    }
}

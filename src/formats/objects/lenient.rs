//! Fields in which a value of the wrong type says nothing. It does not make the object unreadable,
//! and no error quotes it.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

#[derive(Default)]
pub struct Record<T>(pub T);

/// Of records.
#[derive(Default)]
pub struct List<T>(pub Vec<T>);

/// A string, or a number or a boolean that lacks its quotes.
#[derive(Default)]
pub struct Scalar<'a>(Cow<'a, str>);

#[derive(Default)]
pub struct Scalars<'a>(pub Vec<Scalar<'a>>);

/// A string and nothing else. Null is the empty one, as it is in Go.
pub struct Quoted<'a>(Option<Cow<'a, str>>);

trait Lenient<'de>: Default {
    fn of_other_type() -> Self {
        Self::default()
    }

    fn of_unquoted(text: impl FnOnce() -> Cow<'de, str>) -> Self {
        Self::of_text(text)
    }

    fn of_text(_: impl FnOnce() -> Cow<'de, str>) -> Self {
        Self::default()
    }

    fn of_map<A: MapAccess<'de>>(map: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(map).map(|_| Self::of_other_type())
    }

    fn of_items<A: SeqAccess<'de>>(items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Self::of_other_type())
    }
}

impl<'de, T: Deserialize<'de> + Default> Lenient<'de> for Record<T> {
    fn of_map<A: MapAccess<'de>>(map: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Self)
    }
}

impl<'de, T: Deserialize<'de> + Default> Lenient<'de> for List<T> {
    fn of_items<A: SeqAccess<'de>>(mut items: A) -> Result<Self, A::Error> {
        let each = std::iter::from_fn(|| items.next_element::<Record<T>>().transpose());
        each.map(|own| Ok(own?.0)).collect::<Result<_, _>>().map(Self)
    }
}

impl<'de: 'a, 'a> Lenient<'de> for Scalar<'a> {
    fn of_text(text: impl FnOnce() -> Cow<'de, str>) -> Self {
        Self(text())
    }
}

impl<'de: 'a, 'a> Lenient<'de> for Scalars<'a> {
    fn of_items<A: SeqAccess<'de>>(mut items: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Self)
    }
}

impl<'de: 'a, 'a> Lenient<'de> for Quoted<'a> {
    fn of_other_type() -> Self {
        Self(None)
    }

    fn of_unquoted(_: impl FnOnce() -> Cow<'de, str>) -> Self {
        Self(None)
    }

    fn of_text(text: impl FnOnce() -> Cow<'de, str>) -> Self {
        Self(Some(text()))
    }
}

macro_rules! deserialize {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
                json.deserialize_any(AnyValue(PhantomData))
            }
        }
    )*};
}

deserialize! {
    ['de, T: Deserialize<'de> + Default] Record<T>;
    ['de, T: Deserialize<'de> + Default] List<T>;
    ['de: 'a, 'a] Scalar<'a>;
    ['de: 'a, 'a] Scalars<'a>;
    ['de: 'a, 'a] Quoted<'a>;
}

struct AnyValue<T>(PhantomData<T>);

macro_rules! spelt {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<T, E> {
            Ok(T::of_unquoted(|| value.to_string().into()))
        }
    )*};
}

impl<'de, T: Lenient<'de>> Visitor<'de> for AnyValue<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    spelt!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(T::of_text(|| text.to_owned().into()))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<T, E> {
        Ok(T::of_text(|| text.into()))
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::of_map(map)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        T::of_items(items)
    }
}

impl Scalar<'_> {
    /// `None` where it is empty.
    pub fn given(&self) -> Option<&str> {
        Some(&*self.0).filter(|own| !own.is_empty())
    }
}

impl std::ops::Deref for Scalar<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Default for Quoted<'_> {
    fn default() -> Self {
        Self(Some("".into()))
    }
}

impl Quoted<'_> {
    pub fn text(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

//! The properties live with the tests, which replay every input that once broke one.

#[path = "../../tests/support/properties.rs"]
pub mod properties;
#[path = "../../tests/support/mod.rs"]
pub mod support;

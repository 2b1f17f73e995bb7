//! The guide's rule for stop strings, for the mender.

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::convert::text;
use crate::stop_strings;

/// Lets content pass up to the first of the `strings`, and holds back what may be the start of one.
#[pyclass(module = "toolrescue._native")]
pub struct StopStrings(stop_strings::StopStrings);

#[pymethods]
impl StopStrings {
    #[new]
    fn new(strings: Vec<Bound<PyString>>) -> PyResult<Self> {
        let strings: PyResult<Vec<_>> = strings.into_iter().map(|string| Ok(text(&string)?.into())).collect();
        Ok(Self(stop_strings::StopStrings::new(&strings?)))
    }

    /// Take more content, and return what is now known to come before any stop string.
    fn read(&mut self, more: &Bound<PyString>) -> PyResult<String> {
        Ok(self.0.read(&text(more)?))
    }

    /// Return what is held, since no content follows it.
    fn flush(&mut self) -> String {
        self.0.flush()
    }

    /// A call or reasoning has ended, so a stop string may come next without its blank space.
    fn note_markup(&mut self) {
        self.0.note_markup();
    }

    /// The string that has ended the content, if one has.
    #[getter]
    fn found(&self) -> Option<&str> {
        self.0.found()
    }
}

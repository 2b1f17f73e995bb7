//! The Python binding: conversions only. This is the one module that names `pyo3`.

mod convert;
mod dialect;
mod events;
mod guide;
mod judge;
mod parser;
mod recent;
mod seen;
mod settings;
mod stencil;
mod stop_strings;

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::dialect::{Dialect, check_template, grammar_before_answer};
    #[pymodule_export]
    use super::events::{
        Content, Grammar, Issue, Reasoning, Rejected, Stalled, ToolCall, ToolCallDelta, Turn,
    };
    #[pymodule_export]
    use super::guide::{Guide, Plan, Step};
    #[pymodule_export]
    use super::judge::{judge_call, judge_calls, verdict};
    #[pymodule_export]
    use super::parser::{Parser, parse};
    #[pymodule_export]
    use super::settings::{Policy, Toolset, Vocabulary};
    #[pymodule_export]
    use super::stencil::Stencil;
    #[pymodule_export]
    use super::stop_strings::StopStrings;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Finished | Error::TurnOver => PyRuntimeError::new_err(error.to_string()),
            _ => PyValueError::new_err(error.to_string()),
        }
    }
}

/// Turns a panic into a `RuntimeError`. `PyO3`'s own exception would escape a server's `except Exception`.
#[inline]
fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> PyResult<T> {
    let bug = |_| {
        PyRuntimeError::new_err("toolrescue hit an internal error; please report it with the model's output")
    };
    Ok(catch_unwind(AssertUnwindSafe(work)).map_err(bug)??)
}

//! The arguments that several classes take.

use std::time::{Duration, SystemTime};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustbloom_core::Match;

/// Seconds or a `timedelta`.
pub fn duration(value: &Bound<'_, PyAny>) -> PyResult<Duration> {
    seconds(value, "total_seconds", "a window is a positive number of seconds")
}

/// Seconds since 1970 or a `datetime`.
pub fn time(value: &Bound<'_, PyAny>) -> PyResult<SystemTime> {
    const RULE: &str = "a time is a number of seconds since 1970";
    let since = seconds(value, "timestamp", RULE)?;
    SystemTime::UNIX_EPOCH.checked_add(since).ok_or_else(|| PyValueError::new_err(RULE))
}

fn seconds(value: &Bound<'_, PyAny>, method: &str, rule: &'static str) -> PyResult<Duration> {
    let seconds = if value.hasattr(method)? { &value.call_method0(method)? } else { value };
    Duration::try_from_secs_f64(seconds.extract()?).map_err(|_| PyValueError::new_err(rule))
}

pub fn matching(name: Option<&str>) -> PyResult<Option<Match>> {
    let unknown = || PyValueError::new_err("match is \"address\" or None");
    name.map(|name| Match::parse(name.as_bytes()).ok_or_else(unknown)).transpose()
}

/// The defaults are the server's.
pub fn error_rate(given: Option<f64>, matching: Option<Match>) -> f64 {
    given.unwrap_or(if matching.is_some() { 1e-6 } else { 0.01 })
}

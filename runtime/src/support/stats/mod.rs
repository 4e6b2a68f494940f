//! The figures that the simulator, the harness and the report share.

#[cfg(any(feature = "harness", feature = "sim"))]
mod percentiles;
#[cfg(any(feature = "report", feature = "sim"))]
mod series;

#[cfg(any(feature = "harness", feature = "sim"))]
pub use percentiles::Percentiles;
#[cfg(any(feature = "report", feature = "sim"))]
pub(crate) use series::{Load, Series};

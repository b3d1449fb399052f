//! The names that a trace uses, each defined once with its unit and meaning.
//!
//! Sources, conversion, the reader, reports and exports all take them from here. A name that a
//! release has written never changes. `docs/trace.md` lists them, and a test keeps it in step.

mod api;
mod attribute;
mod cost;
mod device;
pub mod guess;
mod metric;
pub mod names;
mod property;
mod stack_counts;
mod table;
#[cfg(test)]
mod tests;
mod track;
mod track_name;
pub mod unit;

pub use self::api::Api;
pub use self::attribute::AttributeName;
pub use self::cost::Cost;
pub use self::device::DeviceKind;
pub use self::metric::{MetricFamily, MetricKind, MetricName};
pub use self::property::{
    ArchiveProperty, ContextProperty, LocationProperty, Merging, NodeProperty, ProcessProperty,
};
pub use self::stack_counts::StackCounts;
pub use self::track::{LocationType, TrackInfo, TrackKind};
pub use self::track_name::TrackName;

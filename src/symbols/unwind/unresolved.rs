//! The places at which stacks were recently cut, because their callers could not be inferred.
//!
//! A short call has returned by the time that its sample is unwound. If it is made again and again,
//! some later look at the thread's stack finds it running, and the samples after that get callers.

use std::collections::VecDeque;

use super::path::{Activation, Cursor};
use crate::clock::Time;
use crate::event::{Pid, Tid};

const MAX_PLACES: usize = 64;
/// A place is given up this long after its last sample.
const LIFETIME_NANOSECONDS: u64 = 500_000_000;

/// The outermost measured frame of a cut stack.
pub struct Place {
    pub pid: Pid,
    pub tid: Tid,
    pub end: Activation,
    pub cursor: Cursor,
    pub sampled_at: Time,
}

/// In the order in which they are tried.
#[derive(Default)]
pub struct Unresolved(VecDeque<Place>);

impl Unresolved {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, place: Place) {
        self.0.retain(|other| (other.tid, other.end) != (place.tid, place.end));
        if self.0.len() == MAX_PLACES {
            self.0.pop_front();
        }
        self.0.push_back(place);
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|place| now.since(place.sampled_at) < LIFETIME_NANOSECONDS);
    }

    pub fn take_next(&mut self) -> Option<Place> {
        self.0.pop_front()
    }
}

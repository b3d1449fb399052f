//! Completes the figures for the closing summary.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::regions::{Region, RegionKind};
use super::state::State;
use crate::schema::Cost;
use crate::symbols::demangle;
use crate::trace::totals::{HotFunction, HotFunctions};

const HOT_FUNCTIONS: usize = 5;
/// A lower share would be printed as 0.0%.
const LEAST_HOT_SHARE: f64 = 0.0005;

/// By function name and binary. `None` is for samples in no function.
type Weights<'a> = BTreeMap<Option<(Cow<'a, str>, &'a String)>, f64>;

pub fn complete(state: &mut State, damaged_bytes: u64, locations: usize) {
    let (start, end) = state.extent();
    state.totals.hottest = hottest(state);
    let State { totals, definitions, undefined, .. } = state;
    totals.nanoseconds = end.since(start);
    totals.locations = locations;
    for (sampler, samples) in definitions.samplers.values() {
        let sum = totals.samples.entry(sampler.source.clone()).or_default();
        *sum = sum.saturating_add(*samples);
    }
    if *undefined > 0 {
        totals.lost.insert("spool".into(), *undefined);
    }
    totals.remarks.extend(definitions.remarks.iter().cloned());
    let cost = Cost::read(&definitions.properties);
    totals.remarks.extend(cost.map(|cost| ("cost".into(), cost.to_string())));
    totals.incomplete = definitions.incomplete.clone();
    if definitions.end.is_none() {
        totals.incomplete.push("the recording was cut off".into());
    }
    if damaged_bytes > 0 {
        totals.incomplete.push(format!("{damaged_bytes} bytes of the spool were damaged or cut"));
    }
}

/// The same self shares as in `vesper report`: each sampler has its own profile, an inlined
/// function counts as itself, and functions with one name in one binary are joined.
fn hottest(State { contexts, definitions, .. }: &State) -> Vec<HotFunctions> {
    let mut profiles = BTreeMap::<u32, Weights<'_>>::new();
    for (&(generator, region), weight) in &contexts.self_weights {
        let function = match contexts.regions.get(region) {
            Some(Region { name, kind: RegionKind::Function { module, .. } }) => {
                Some((demangle(name), module))
            }
            _ => None,
        };
        *profiles.entry(generator).or_default().entry(function).or_default() += weight;
    }
    let rank = |(generator, weights): (u32, Weights<'_>)| {
        let whole: f64 = weights.values().sum();
        let functions = weights.into_iter().filter_map(|(function, weight)| {
            let (name, module) = function?;
            Some(HotFunction { name: name.into(), module: module.clone(), share: weight / whole })
        });
        let mut functions: Vec<_> = functions.filter(|it| it.share >= LEAST_HOT_SHARE).collect();
        functions.sort_by(|a, b| b.share.total_cmp(&a.share));
        functions.truncate(HOT_FUNCTIONS);
        HotFunctions {
            source: definitions.samplers[generator as usize].0.source.clone(),
            functions,
        }
    };
    let mut hottest: Vec<_> = profiles.into_iter().map(rank).collect();
    hottest.sort_by(|a, b| a.source.cmp(&b.source));
    hottest
}

//! Vesper's estimate of what a recording cost the program, and the line that summaries and reports
//! make of it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{ArchiveProperty, DeviceKind};

/// Shares are of the program's time, from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cost {
    pub estimated_share: f64,
    /// The part that lower rates and windows cannot save.
    pub fixed_share: f64,
    pub budget: Option<f64>,
    pub sources: Vec<SourceCost>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceCost {
    pub source: String,
    pub estimated_share: f64,
    pub fixed_share: f64,
}

impl Cost {
    /// From the archive's properties. `None` if they have no estimate.
    pub fn read(properties: &BTreeMap<String, String>) -> Option<Self> {
        let share = |name: &str| {
            let number = properties.get(name)?.parse::<f64>().ok();
            number.filter(|share| share.is_finite() && *share >= 0.0)
        };
        let sources = properties.keys().filter_map(|name| {
            let source = name.strip_prefix(ArchiveProperty::Cost.name())?;
            let fixed_share = share(&ArchiveProperty::FixedCost.of_device(source)).unwrap_or(0.0);
            Some(SourceCost { source: source.into(), estimated_share: share(name)?, fixed_share })
        });
        let sources: Vec<_> = sources.collect();
        // The costs on the host add up. Each Vector Engine runs beside the host and the others.
        let total = |part: fn(&SourceCost) -> f64| {
            let is_card = |cost: &&SourceCost| DeviceKind::of_device(&cost.source).is_some();
            let host = sources.iter().filter(|cost| !is_card(cost)).map(part).sum();
            sources.iter().filter(is_card).map(part).fold(host, f64::max)
        };
        (!sources.is_empty()).then_some(Self {
            estimated_share: total(|cost| cost.estimated_share),
            fixed_share: total(|cost| cost.fixed_share),
            budget: share(ArchiveProperty::Budget.name()),
            sources,
        })
    }
}

fn percent(share: f64) -> String {
    format!("{:.*}%", if share < 0.001 { 2 } else { 1 }, 100.0 * share)
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an estimated {} of the program's time", percent(self.estimated_share))?;
        if self.sources.len() > 1 {
            let part = |it: &SourceCost| format!("{} {}", it.source, percent(it.estimated_share));
            write!(f, " ({})", Vec::from_iter(self.sources.iter().map(part)).join(", "))?;
        }
        match self.budget.map(|budget| (self.fixed_share > budget, percent(budget))) {
            Some((true, budget)) => write!(
                f,
                "; {} is a fixed cost, which passes the budget of {budget}",
                percent(self.fixed_share)
            ),
            Some((false, budget)) => write!(f, "; the budget was {budget}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(properties: &[(&str, &str)]) -> Option<String> {
        let properties = properties.iter().map(|&(name, value)| (name.into(), value.into()));
        Cost::read(&properties.collect()).map(|cost| cost.to_string())
    }

    #[test]
    fn the_costs_of_the_host_add_up_and_those_of_cards_do_not() {
        let costs = [("COST_CPU", "0.004"), ("COST_CUDA", "0.003"), ("COST_VE0", "0.005")];
        let text = "an estimated 0.7% of the program's time (CPU 0.4%, CUDA 0.3%, VE0 0.5%)";
        assert_eq!(line(&costs).unwrap(), text);
        assert_eq!(line(&[("COST_CPU", "NaN"), ("BUDGET", "0.01")]), None);
    }

    #[test]
    fn a_fixed_cost_past_the_budget_is_named() {
        let costs = [("COST_CUDA", "0.03"), ("FIXED_COST_CUDA", "0.025"), ("BUDGET", "0.01")];
        let end = "; 2.5% is a fixed cost, which passes the budget of 1.0%";
        assert!(line(&costs).unwrap().ends_with(end));
    }
}

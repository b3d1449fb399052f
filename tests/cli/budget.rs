//! `--overhead` on CPUs and Vector Engines, and the estimate of the cost.

use crate::support::card::Card;
use crate::support::daemon::State;
use crate::support::{Sandbox, assert_near, number, row};

#[test]
fn a_budget_lowers_the_sampling_rate_unless_that_is_given() {
    let sandbox = Sandbox::new();
    let period = |options: &str| {
        let recorded = sandbox.vesper(&format!("--force -o t -e cpu-clock {options} true")).run();
        recorded.expect(0, "cost        an estimated");
        sandbox.trace().generators["cpu-clock"]
    };
    assert!(period("--overhead 0.1%") > period(""));
    assert_eq!(period("--overhead 0.1% -F 1000"), 1_000_000);
    for wrong in ["0", "101%", "much"] {
        sandbox.vesper(&format!("--overhead {wrong} true")).run().expect(2, "--overhead");
    }
}

#[test]
fn a_budget_halts_ve_threads_less_often_and_keeps_their_totals() {
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let recording = crate::nec::start(&sandbox, "--nec-readout-interval 1ms --overhead 0.5%");
    std::thread::sleep(std::time::Duration::from_secs(2));
    recording.finish().expect(0, "VE0");
    let trace = sandbox.trace();
    let samples = &trace.location(&card.location(tid)).samples;
    let weight = samples.iter().map(|sample| sample.weight).sum::<u64>() as f64;
    assert!(weight > 1.5 * samples.len() as f64, "{weight} in {}", samples.len());
    let report = sandbox.report("");
    assert_near(number(&row(&report["profiles"], "class", "VE")["ns"]), weight * 1e6, 1e6);
    // On a busy machine, one request to the stand-in can take as long as the whole budget.
    let share = number(&row(&report["cost"]["sources"], "source", "VE0")["estimated_share"]);
    assert!(share < 0.025, "{share}");
}

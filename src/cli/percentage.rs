//! Percentages on the command line.

/// `5%` or `5`, as a share.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    let number = number.filter(|number| number.is_finite() && *number >= 0.0);
    number.map(|number| number / 100.0).ok_or("give a percentage, like 5%")
}

/// The share of a program's time that recording it may take.
pub fn budget(text: &str) -> Result<f64, &'static str> {
    let share = percentage(text).ok().filter(|share| (0.001..=1.0).contains(share));
    share.ok_or("give a percentage from 0.1% to 100%, like 1%")
}

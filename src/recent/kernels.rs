//! The share of the time that a kernel takes, also where `--cuda-sm` times only some launches.

/// How a launch was timed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timing {
    Exact,
    /// Probes can make a short kernel several times as long.
    Probed,
    Untimed,
}

/// The nanoseconds and the number of some launches, by their timing.
#[derive(Clone, Copy, Default)]
pub struct Launches([(f64, f64); 3]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelUse {
    /// `None` if no launch was timed.
    pub share: Option<f64>,
    pub is_estimate: bool,
    pub launches_per_second: f64,
}

impl Launches {
    pub fn add(&mut self, timing: Timing, (ns, count): (f64, f64)) {
        let sum = &mut self.0[timing as usize];
        *sum = (sum.0 + ns, sum.1 + count);
    }

    fn mean(&self) -> Option<f64> {
        let [exact, probed, _] = self.0;
        [exact, probed].into_iter().find(|sum| sum.1 > 0.0).map(|(ns, count)| ns / count)
    }

    /// These launches were made within `ns`. If some were not timed, the mean of `earlier` counts.
    pub fn use_of(&self, ns: f64, earlier: &Self) -> KernelUse {
        let [exact, probed, untimed] = self.0;
        let (count, is_estimate) = (exact.1 + probed.1 + untimed.1, untimed.1 > 0.0);
        let busy = match is_estimate {
            true => earlier.mean().map(|mean| mean * count),
            false => Some(exact.0 + probed.0),
        };
        let share = busy.map(|busy| busy / ns);
        KernelUse { share, is_estimate, launches_per_second: 1e9 * count / ns }
    }
}

#[cfg(test)]
mod tests {
    use super::Timing::*;
    use super::*;

    fn share(sums: &[(Timing, (f64, f64))]) -> (Option<f64>, bool) {
        let mut launches = Launches::default();
        sums.iter().for_each(|&(timing, sum)| launches.add(timing, sum));
        let KernelUse { share, is_estimate, .. } = launches.use_of(1000.0, &launches);
        (share, is_estimate)
    }

    #[test]
    fn untimed_launches_get_the_mean_of_those_without_probes_if_there_are_any() {
        let (exact, probed) = ((Exact, (20.0, 2.0)), (Probed, (80.0, 2.0)));
        let untimed = (Untimed, (0.0, 6.0));
        assert_eq!(share(&[exact, probed]), (Some(0.1), false));
        assert_eq!(share(&[exact, probed, untimed]), (Some(0.1), true));
        assert_eq!(share(&[probed, untimed]), (Some(0.32), true));
        assert_eq!(share(&[untimed]), (None, true));
    }
}

//! One sentence that says how well a kernel filled the SMs.

use super::model::Kernel;
use crate::message::counted;

pub(super) fn verdict(kernel: &Kernel) -> String {
    let (blocks, usable) = (kernel.blocks(), kernel.usable_sms);
    let finding = match (kernel.waves, &kernel.last_wave) {
        _ if blocks < usable => format!("{} of them get no work", usable - blocks),
        _ if kernel.may_hold_other_process => {
            "another process used the GPU too, so its times may hold that one's turns".into()
        }
        (Some(waves @ 2..=4), Some(last)) if last.time_share >= 0.05 => {
            let (which, sms) =
                (["second", "third", "fourth"][waves as usize - 2], last.sms.round() as u64);
            let sms = if sms == 1 { "one SM".into() } else { counted(sms, "SM") };
            let share = if (last.time_share - 0.5).abs() < 0.03 {
                "half".into()
            } else {
                format!("{} of", percent(last.time_share))
            };
            format!("the {which} wave uses {sms} and takes {share} the kernel's time")
        }
        (waves, _) => {
            let waves =
                waves.map_or(String::new(), |waves| format!("in {}, ", counted(waves, "wave")));
            match kernel.tail_share {
                share if share >= 0.1 => format!(
                    "{waves}the SMs end unevenly, and idle for {} of the time",
                    percent(share)
                ),
                _ => format!("{waves}the SMs end together"),
            }
        }
    };
    let caveat = if kernel.inferred_launches > 0 && blocks >= usable {
        ", as far as estimated ends show"
    } else {
        ""
    };
    format!("{} on {}: {finding}{caveat}", counted(blocks, "block"), counted(usable, "SM"))
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

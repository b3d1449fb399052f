//! The same values as plain lines, for a log file or a pipe.

use super::keys::Choices;
use super::panes::{self, Shown};
use super::text::{self, percent, whole};
use crate::message::{counted, printable};
use crate::schema::MetricName::{VeAverageVectorLength, VeMflops};

/// How many functions or kernels a line names.
const HOTTEST: usize = 3;

pub fn lines(shown: &Shown) -> String {
    let (view, mut lines) = (&shown.view, Vec::new());
    for (name, host) in &view.hosts {
        lines.push(format!("{name}: {}", panes::host_summary(host)));
    }
    for (key, (_, threads)) in &view.vector_engines {
        for thread in threads {
            let program = shown.process(&key.0, thread.pid).map_or("", |process| &process.name);
            let [mflops, length] = [VeMflops, VeAverageVectorLength]
                .map(|name| thread.readings.mean(name).map_or("-".into(), whole));
            let (card, tid, function) =
                (shown.on_host(key), thread.tid, panes::ve_function(thread));
            lines.push(format!(
                "{card} {program} ({tid}): {mflops} MFLOPS  vector length {length}  {function}"
            ));
        }
    }
    for (key, gpu) in &view.gpus {
        let kernels = panes::kernels(gpu).into_iter().take(HOTTEST);
        let kernels =
            kernels.map(|it| format!("  {} {}", panes::kernel_share(it.2), panes::shortened(it.0)));
        let (summary, kernels) = (panes::gpu_summary(gpu), String::from_iter(kernels));
        lines.push(format!("{}: {summary}{kernels}", shown.on_host(key)));
    }
    let functions = shown.functions(&Choices::default());
    for source in std::collections::BTreeSet::from_iter(functions.iter().map(|it| it.source)) {
        let own = functions.iter().filter(|function| function.source == source).take(HOTTEST);
        let own = own.map(|it| format!("{} {}", percent(it.share), panes::shortened(it.name)));
        lines.push(format!("hottest {source}: {}", Vec::from_iter(own).join("  ")));
    }
    lines.extend(shown.findings.iter().flatten().map(|(text, _)| format!("finding: {text}")));
    lines.extend(view.is_paused.then(|| "the recording is paused".into()));
    lines.extend((view.lost > 0).then(|| format!("{} lost", counted(view.lost, "record"))));
    let time = text::clock(view.elapsed);
    lines.iter().map(|line| format!("vesper: {time} {}\n", printable(line))).collect()
}

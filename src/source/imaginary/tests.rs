//! The imaginary accelerator's work, as each report and export shows it.

use std::io::Read;
use std::path::Path;

use base64::Engine;
use flate2::read::GzDecoder;
use indicatif::ProgressBar;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::SOURCE;
use crate::clock::Time;
use crate::event::{Definition, Pid, Run};
use crate::export::{self, Format, Table};
use crate::source::{self, Setup, Stop};
use crate::spool::{Reader, Spool};
use crate::symbols::Resolver;
use crate::trace::read::{Filter, Selection, Trace};
use crate::{analysis, report, trace};

/// Runs the source as the recorder would, and converts its spool.
fn record() -> TempDir {
    let ((spool, sink), file) = (Spool::new(), tempfile::tempfile().unwrap());
    let writer = spool.write_to(file.try_clone().unwrap()).unwrap();
    let (config, start) = (source::Config::default(), Time::now());
    let mut setup = Setup::new(&config, sink, Resolver::discarding(), Some(Pid(4711)));
    assert_eq!(source::prepare(&[SOURCE], &config, &mut setup).unwrap(), ["ACC0"]);
    let Setup { mut sink, workers, .. } = setup;
    sink.define(Definition::Run(Run { start, host: "node7".into(), ..Run::default() }));
    let stop = Stop::new().unwrap();
    workers.into_iter().for_each(|worker| (worker.run)(&mut sink, &stop).unwrap());
    sink.define(Definition::End(Time::now().shifted(100_000_000)));
    sink.close();
    writer.join().unwrap().unwrap();
    let directory = tempfile::tempdir().unwrap();
    trace::convert(Reader::new(&file).unwrap(), directory.path(), &ProgressBar::hidden()).unwrap();
    directory
}

/// What `report --json` prints.
fn summary(trace: &Path, filter: &Filter) -> Value {
    let trace = Trace::open(trace).unwrap();
    let selection = Selection::new(&trace, filter).unwrap();
    serde_json::to_value(analysis::summarize(&selection, usize::MAX).unwrap()).unwrap()
}

/// The given fields of each row of a JSON array.
fn columns(rows: &Value, fields: &[&str]) -> Value {
    let row = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone()));
    rows.as_array().unwrap().iter().map(row).collect()
}

fn export_to(output: &Path, format: Format, table: Option<Table>) {
    let (trace, filter) = (record(), Filter::default());
    let (path, output) = (trace.path().into(), output.into());
    export::run(&export::Config { trace: path, output, format, table, filter }).unwrap();
}

/// The exported file, uncompressed. Strings in a binary format survive as they are.
fn exported(format: Format, table: Option<Table>) -> String {
    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("export.csv");
    export_to(&output, format, table);
    let bytes = std::fs::read(output).unwrap();
    String::from_utf8_lossy(&gunzip(&bytes).unwrap_or(bytes)).into()
}

fn gunzip(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut plain).ok().map(|_| plain)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "there is no {part:?} in:\n{text}");
    }
}

const NAMES: [&str; 5] = ["ACC0 stream 3", "fold_proteins", "score_folds", "upload", "tiles_busy"];

#[test]
fn the_report_has_its_kernels_copies_idle_time_metrics_and_energy() {
    let trace = record();
    let only_it = Filter { devices: vec!["ACC0".into()], ..Filter::default() };
    for filter in [Filter::default(), only_it] {
        let report = summary(trace.path(), &filter);
        assert_eq!(
            columns(&report["kernels"], &["name", "launches", "ns"]),
            json!([["fold_proteins", 2, 40_000_000], ["score_folds", 1, 5_000_000]])
        );
        let copies = columns(&report["copies"], &["name", "bytes", "bytes_per_second"]);
        assert_eq!(copies, json!([["upload", 8_000_000, 4e9]]));
        let devices = columns(&report["gpus"], &["device", "busy_ns", "idle_ns"]);
        assert_eq!(devices, json!([["ACC0", 47_000_000, 8_000_000]]));
        assert_eq!(
            columns(&report["metrics"], &["device", "name", "mean", "max"]),
            json!([
                ["ACC0", "imaginary::power", 150.0, 150.0],
                ["ACC0", "imaginary::tiles_busy", 0.5, 0.75]
            ])
        );
        assert_eq!(columns(&report["energy"], &["device", "joules"]), json!([["ACC0", 7.5]]));
    }
}

#[test]
fn its_kernels_are_not_said_to_be_cudas() {
    let trace = Trace::open(record().path()).unwrap();
    let kernel = trace.regions.iter().find(|region| region.name == "fold_proteins").unwrap();
    assert_eq!(kernel.paradigm, otf2_sys::OTF2_PARADIGM_UNKNOWN);
}

#[test]
fn the_page_has_its_lanes() {
    let (trace, directory) = (record(), tempfile::tempdir().unwrap());
    let file = directory.path().join("page.html");
    report::run(&report::Config {
        trace: trace.path().into(),
        view: report::View::Summary(report::Sort::Own),
        filter: Filter::default(),
        top: None,
        has_full_names: false,
        form: report::Form::Html { file: file.clone(), source_root: None },
    })
    .unwrap();
    // The page's data is gzipped JSON, in base64.
    let html = std::fs::read_to_string(file).unwrap();
    let data = html.split(['>', '<', '"']).find(|part| part.starts_with("H4sI")).unwrap();
    let data = base64::engine::general_purpose::STANDARD.decode(data).unwrap();
    let page: Value = serde_json::from_slice(&gunzip(&data).unwrap()).unwrap();
    assert_has(&page["tracks"].to_string(), &["ACC0", "stream 3"]);
    assert_has(&page["rows"].to_string(), &["spans", "metric"]);
    assert_has(&page["stacks"].to_string(), &NAMES[1..4]);
    assert_has(&page["summary"]["tables"].to_string(), &["tiles_busy", "power"]);
}

#[test]
fn timeline_exports_have_its_spans_and_metrics() {
    assert_has(&exported(Format::Perfetto, None), &NAMES);
    assert_has(&exported(Format::Firefox, None), &NAMES);
    let spans = exported(Format::Csv, Some(Table::Spans));
    let rows = [",30000000,0,kernel,fold_proteins", ",2000000,0,copy,upload,8000000"];
    assert_has(&spans, &[",4711,ACC0,ACC0 stream 3,", rows[0], rows[1]]);
    let metrics = exported(Format::Csv, Some(Table::Metrics));
    assert_has(&metrics, &[",ACC0,", ",imaginary::tiles_busy,1,0.75\n", ",imaginary::power,W,150"]);
}

/// These formats have no place for any device's metrics.
#[test]
fn profile_exports_have_its_kernels() {
    let folded = exported(Format::Folded, None);
    assert_has(&folded, &["ACC0", ";fold_proteins 40000000\n", ";score_folds 5000000\n"]);
    assert_has(&exported(Format::Pprof, None), &["ACC0", "fold_proteins", "score_folds"]);
    let directory = tempfile::tempdir().unwrap();
    let output = directory.path().join("regions");
    export_to(&output, Format::Otf2Regions, None);
    let anchor = output.join(trace::directory::ANCHOR);
    let printed = std::process::Command::new("otf2-print").arg(anchor).output().unwrap();
    let printed = String::from_utf8_lossy(&printed.stdout);
    let enters = printed.lines().filter(|line| line.starts_with("ENTER"));
    assert_eq!(enters.filter(|line| line.contains("\"fold_proteins\"")).count(), 2, "{printed}");
}

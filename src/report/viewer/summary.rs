//! The report on a selection, as the viewer shows it.

use anyhow::Result;
use serde_json::{Value, json};

use crate::analysis::model::Report;
use crate::analysis::{self, sm};
use crate::message::printable;
use crate::report::table::Table;
use crate::report::{findings, tables};
use crate::schema::ArchiveProperty;
use crate::trace::read::Selection;

/// Rows in each of the report's tables, unless `--top` says otherwise.
pub const TOP: usize = 500;

pub fn read(selection: &Selection<'_>, top: usize) -> Result<Value> {
    let mut report = analysis::summarize(selection, top)?;
    report.shorten(top);
    let mut tables = tables::tables(&report, true);
    // The viewer adds these up itself, with all their rows.
    let is_its_own = |table: &Table| {
        let has = |name: &str| table.columns.iter().any(|column| column == name);
        has("self") || matches!(table.title.as_str(), "Kernels" | "Calls, ranges and waits")
    };
    tables.retain(|table| !is_its_own(table));
    of(selection, &report, tables::facts(&report), tables)
}

pub fn of(
    selection: &Selection<'_>,
    report: &Report,
    facts: Vec<(&'static str, String)>,
    tables: Vec<Table>,
) -> Result<Value> {
    let findings = report
        .findings
        .iter()
        .map(|finding| json!({ "shown": findings::shown(finding), "evidence": finding.evidence }));
    let has_sms = selection.trace.property(ArchiveProperty::CudaSm).is_some();
    let mut sms = has_sms.then(|| sm::analyse(selection)).transpose()?;
    sms.iter_mut().for_each(|report| report.kernels.truncate(TOP));
    let renamed = report.kernels.iter().filter(|kernel| kernel.name != kernel.short_name);
    let mut summary = json!({
        "title": report.trace.title(),
        "pauses": report.trace.pauses,
        "findings": Vec::from_iter(findings),
        "facts": facts,
        "tables": tables,
        "short_names": Vec::from_iter(renamed.map(|kernel| [&kernel.name, &kernel.short_name])),
        "sms": sms,
        "messages": report.mpi.messages,
    });
    spell_out(&mut summary);
    Ok(summary)
}

/// A control character in a name could reorder the text around it.
pub fn spell_out(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text),
        Value::Array(values) => values.iter_mut().for_each(spell_out),
        Value::Object(fields) => fields.values_mut().for_each(spell_out),
        _ => {}
    }
}

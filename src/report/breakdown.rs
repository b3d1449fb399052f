//! The text of `report --by rank`, `thread`, `process`, `host` and `library`.

use super::table::{Cell, Table, maybe, share, text};
use super::view::{self, amount};
use crate::analysis::Sort;
use crate::analysis::breakdown::{Breakdown, Grouping, Spread};
use crate::analysis::model::{Named, Part};
use crate::analysis::runtimes::Runtime;
use crate::analysis::stack_costs::{Measure, View};
use crate::message::counted;

pub fn to_text(breakdowns: &View<Breakdown>, sort: Sort) -> String {
    view::to_text(breakdowns, |breakdown, measure, profile| {
        let member = breakdown.by.member();
        let members = match member == "rank" && !breakdowns.trace.launches.is_empty() {
            true => "the ranks of the launches that run it".into(),
            false => counted(breakdown.members as u64, member),
        };
        let across = (breakdown.members > 1).then_some(members.as_str());
        let spread = |title, name, rows| spread(title, name, rows, across, measure, sort);
        if breakdown.by == Grouping::Library {
            return vec![spread(format!("{profile} by library"), "library", &breakdown.libraries)];
        }
        let functions = spread(format!("{profile} functions"), "function", &breakdown.functions);
        vec![groups(breakdown, measure, profile), functions]
    })
}

fn groups(breakdown: &Breakdown, measure: &Measure, profile: &str) -> Table {
    let (member, shown) = (breakdown.by.member(), breakdown.groups.len());
    let kinds = || breakdown.groups.iter().flat_map(|group| &group.kinds);
    let has_runtimes = kinds().any(|kind| kind.name != Runtime::Compute.name());
    let rows = breakdown.groups.iter().map(|group| {
        let mut row = vec![share(group.part.share), amount(measure, group.part)];
        row.extend(Runtime::ALL.map(|runtime| {
            let kind = group.kinds.iter().find(|kind| has_runtimes && kind.name == runtime.name());
            maybe(kind, |kind| amount(measure, kind.part))
        }));
        row.push(text(&group.name));
        row.push(text(group.hottest.as_ref().map_or("", |hottest| &hottest.name)));
        row
    });
    let runtimes = Runtime::ALL.map(Runtime::name).join(",");
    let columns = format!("share,{},{runtimes},{member},hottest", view::unit(measure));
    Table::of_rows(format!("{profile} by {member}"), columns.split(','), rows.collect()).note(
        shown < breakdown.members,
        format!("the {shown} of {} that computed most", breakdown.members),
    )
}

fn spread(
    title: String,
    name: &str,
    rows: &[Spread],
    across: Option<&str>,
    measure: &Measure,
    sort: Sort,
) -> Table {
    let (are_several, members) = (across.is_some(), across.unwrap_or_default());
    let figure = |part: Option<Part>| maybe(part.filter(|_| are_several), |p| amount(measure, p));
    let part = |named: &Option<Named>| named.as_ref().map(|named| named.part);
    let who = |row: &Spread, named: &Option<Named>| -> Cell {
        let differs = part(&row.least).map(|p| p.share) != part(&row.greatest).map(|p| p.share);
        text(named.as_ref().filter(|_| differs).map_or("", |named| &named.name))
    };
    let rows = rows.iter().map(|row| {
        [
            share(row.own.share),
            share(row.total.share),
            figure(part(&row.least)),
            figure(row.mean),
            figure(part(&row.greatest)),
            who(row, &row.least),
            who(row, &row.greatest),
            text(&row.name),
        ]
    });
    let columns = format!("self,total,least,mean,greatest,least on,greatest on,{name}");
    let cost = if sort == Sort::Total { "total" } else { "self" };
    Table::new(title, &columns, rows)
        .note(are_several, format!("{cost} {} across {members}", view::unit(measure)))
}

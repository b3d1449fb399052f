//! Asks the tree of a row for a picture, for sums and for single items.

use std::ops::Range;

use super::blocks::{Blocks, Damaged};
use super::item::{Bar, Item, Sum, overlaps};
use super::row::Row;
use super::tree::{Branch, Tree};

/// A tree, and the file that holds it.
#[derive(Clone, Copy)]
pub struct Reader<'i> {
    blocks: &'i Blocks,
    root: &'i Branch,
    pub row: &'i Row,
}

/// Looks for the first or the last item that starts within `starts`.
pub struct Search<'a> {
    pub starts: Range<u64>,
    pub is_backwards: bool,
    /// For each stack, whether it is wanted.
    pub stacks: Option<&'a [bool]>,
    pub attributes: &'a [(u32, u64)],
    /// No shorter item is wanted.
    pub least_ns: u64,
}

impl<'i> Reader<'i> {
    pub fn new(blocks: &'i Blocks, tree: &'i Tree) -> Self {
        Self { blocks, root: &tree.root, row: &tree.row }
    }

    /// All its items as one bar.
    pub fn whole(self) -> Bar {
        self.root.bars[0]
    }

    /// Visits the branches that reach into `range`, in order. `visit` says whether to descend.
    fn walk(
        self,
        branch: &Branch,
        range: &Range<u64>,
        visit: &mut impl FnMut(&Branch) -> Result<bool, Damaged>,
    ) -> Result<(), Damaged> {
        let is_near = branch.start() < range.end && branch.end() >= range.start;
        if is_near && visit(branch)? && !branch.is_leaf() {
            for child in branch.children(self.blocks)? {
                self.walk(&child, range, visit)?;
            }
        }
        Ok(())
    }

    /// Each bar is one item, or is shorter than `resolution`.
    pub fn bars(self, range: &Range<u64>, resolution: u64) -> Result<Vec<Bar>, Damaged> {
        let mut bars = Vec::<Bar>::new();
        let mut add = |bar: Bar| match bars.last_mut() {
            _ if bar.start >= range.end || bar.end < range.start => {}
            Some(last) if bar.end - last.start < resolution => {
                last.join(&bar, self.row.is_metric())
            }
            _ => bars.push(bar),
        };
        self.walk(self.root, range, &mut |branch| {
            let is_fine = branch.bars.iter().all(|bar| bar.end - bar.start < resolution);
            if is_fine {
                branch.bars.iter().copied().for_each(&mut add);
            } else if branch.is_leaf() {
                branch.items(self.blocks, false)?.iter().for_each(|item| add(self.row.bar(item)));
            }
            Ok(!is_fine)
        })?;
        Ok(bars)
    }

    /// Calls `add` with sums that together are those of `range`. Spans are cut to fit.
    pub fn sums(self, range: &Range<u64>, mut add: impl FnMut(u32, Sum)) -> Result<(), Damaged> {
        self.walk(self.root, range, &mut |branch| {
            if branch.is_leaf() {
                let items = branch.items(self.blocks, false)?;
                let within = items.iter().filter(|item| overlaps(item.start, item.end, range));
                within.for_each(|item| add(item.what, item.sum(range)));
                return Ok(false);
            }
            let is_within = branch.start() >= range.start && branch.end() < range.end;
            if is_within {
                branch.sums(self.blocks)?.into_iter().for_each(|(what, sum)| add(what, sum));
            }
            Ok(!is_within)
        })
    }

    /// The first `limit` items that reach into `range`.
    pub fn items(self, range: &Range<u64>, limit: usize) -> Result<Vec<Item>, Damaged> {
        let mut items = Vec::new();
        self.walk(self.root, range, &mut |branch| {
            if branch.is_leaf() && items.len() < limit {
                let all = branch.items(self.blocks, true)?.into_iter();
                items.extend(all.filter(|item| overlaps(item.start, item.end, range)));
            }
            Ok(items.len() < limit)
        })?;
        items.truncate(limit);
        Ok(items)
    }

    pub fn find(self, search: &Search<'_>) -> Result<Option<Item>, Damaged> {
        self.find_in(self.root, search)
    }

    fn find_in(self, branch: &Branch, search: &Search<'_>) -> Result<Option<Item>, Damaged> {
        if branch.start() >= search.starts.end || branch.end() < search.starts.start {
            return Ok(None);
        }
        let is_wanted =
            |what: u32| search.stacks.is_none_or(|all| all.get(what as usize) == Some(&true));
        if branch.is_leaf() {
            let mut found = branch.items(self.blocks, true)?.into_iter().filter(|item| {
                search.starts.contains(&item.start)
                    && is_wanted(item.what)
                    && item.end - item.start >= search.least_ns
                    && search.attributes.iter().all(|pair| item.attributes.contains(pair))
            });
            return Ok(if search.is_backwards { found.next_back() } else { found.next() });
        }
        let may_have_it =
            |(what, sum): &(u32, Sum)| is_wanted(*what) && sum.max_ns >= search.least_ns;
        if search.stacks.is_some() && !branch.sums(self.blocks)?.iter().any(may_have_it) {
            return Ok(None);
        }
        let mut children = branch.children(self.blocks)?;
        if search.is_backwards {
            children.reverse();
        }
        children.iter().find_map(|child| self.find_in(child, search).transpose()).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::super::item::Sums;
    use super::super::row::RowKind;
    use super::super::tree::Writer;
    use super::*;

    /// Instants and spans, in bursts.
    fn random_row(rng: &mut fastrand::Rng, len: usize) -> (Blocks, Tree, Vec<Item>) {
        let blocks = Blocks::create(tempfile::tempfile().unwrap()).unwrap();
        let (mut writer, mut items, mut time) =
            (Writer::new(Row::new(0, RowKind::Spans)), vec![], 0);
        for number in 0..len as u64 {
            let start = time + if rng.u32(..500) == 0 { 100_000 } else { rng.u64(..3) };
            time = start + if rng.u32(..700) == 0 { 50_000 } else { rng.u64(..3) };
            let what = if number % 9_000 == 17 { 20 } else { rng.u32(..20) };
            let item = Item { amount: rng.u64(..9), ..Item::new(start, time, what) };
            writer.push(&blocks, item.clone(), &[(1, number)]).unwrap();
            items.push(Item { attributes: vec![(1, number)], ..item });
        }
        let tree = writer.finish(&blocks).unwrap().unwrap();
        (blocks, tree, items)
    }

    #[test]
    fn each_query_agrees_with_a_scan_of_all_items() {
        let mut rng = fastrand::Rng::with_seed(21);
        for len in [1, 255, 256, 257, 4096, 4097, 65_536, 70_000] {
            let (blocks, tree, all) = random_row(&mut rng, len);
            let reader = Reader::new(&blocks, &tree);
            assert_eq!(reader.whole().items, len as u64);
            for _ in 0..6 {
                let (a, b) = (all[rng.usize(..len)].end, all[rng.usize(..len)].start);
                let range = a.min(b)..a.max(b) + rng.u64(..2);
                let within = all.iter().filter(|item| overlaps(item.start, item.end, &range));
                let within = Vec::from_iter(within.cloned());
                assert_eq!(reader.items(&range, 900).unwrap(), within[..within.len().min(900)]);

                let (mut sums, mut expected) = (Sums::default(), Sums::default());
                reader.sums(&range, |what, sum| sums.entry(what).or_default().add(sum)).unwrap();
                within.iter().for_each(|i| expected.entry(i.what).or_default().add(i.sum(&range)));
                assert_eq!(sums, expected);

                let rare = Vec::from_iter((0..21).map(|what| what == 20));
                let least_ns = rng.u64(..3);
                let is_wanted = |i: &&Item| i.what == 20 && i.end - i.start >= least_ns;
                let mut found = all.iter().filter(is_wanted).filter(|i| range.contains(&i.start));
                let (stacks, is_backwards) = (Some(&rare[..]), rng.bool());
                let search = Search {
                    starts: range.clone(),
                    is_backwards,
                    stacks,
                    attributes: &[],
                    least_ns,
                };
                let expected = if is_backwards { found.next_back() } else { found.next() };
                assert_eq!(reader.find(&search).unwrap().as_ref(), expected);
            }
        }
    }

    #[test]
    fn a_picture_keeps_the_totals_and_each_long_span() {
        let (blocks, tree, all) = random_row(&mut fastrand::Rng::with_seed(3), 70_000);
        let long = all.iter().filter(|item| item.end - item.start == 50_000).count();
        for resolution in [0, 100, 40_000] {
            let bars = Reader::new(&blocks, &tree).bars(&(0..u64::MAX), resolution).unwrap();
            assert_eq!(bars.iter().map(|bar| bar.items).sum::<u64>(), 70_000);
            let busy = all.iter().map(|item| item.end - item.start).sum::<u64>();
            assert_eq!(bars.iter().map(|bar| bar.sum as u64).sum::<u64>(), busy);
            assert!(bars.iter().all(|bar| bar.items == 1 || bar.end - bar.start < resolution));
            assert_eq!(bars.iter().filter(|bar| bar.end - bar.start == 50_000).count(), long);
            assert!(resolution < 40_000 || bars.len() < 500, "{}", bars.len());
        }
    }
}

//! Short names for kernels, whose C++ names can fill a screen.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many words of its arguments a short name may get, to tell it from others.
const MOST_WORDS: usize = 2;
/// Shorter words, such as `int` and `c10`, are used only where no other differs.
const TELLING_LENGTH: usize = 6;

/// For each name, the function without its return type, template arguments and parameters. Where
/// several have the same, each gets words that the others lack, or else a number.
pub fn shorten<'a>(names: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, String> {
    let mut by_function = BTreeMap::<String, BTreeSet<&str>>::new();
    for name in names {
        by_function.entry(function(name)).or_default().insert(name);
    }
    let mut short = BTreeMap::new();
    for (function, names) in by_function {
        tell_apart(&function, &[], Vec::from_iter(names), &mut short);
    }
    short
}

pub fn function(name: &str) -> String {
    let (mut outside, mut depth) = (String::new(), 0u32);
    for c in name.replace("(anonymous namespace)::", "").replace("->", "").chars() {
        match c {
            '<' | '(' | '{' | '[' => depth += 1,
            '>' | ')' | '}' | ']' if depth > 0 => depth -= 1,
            _ if depth == 0 => outside.push(c),
            _ => {}
        }
    }
    let last_word = outside.trim_end_matches(" const").split_whitespace().next_back();
    last_word.filter(|_| name.ends_with([')', '>']) && depth == 0).unwrap_or(name).into()
}

fn words(name: &str) -> BTreeSet<&str> {
    name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect()
}

/// `names` have the same function, and the words that were `chosen`.
fn tell_apart<'a>(
    function: &str,
    chosen: &[&'a str],
    names: Vec<&'a str>,
    short: &mut BTreeMap<&'a str, String>,
) {
    let mut uses = BTreeMap::<&str, usize>::new();
    names.iter().flat_map(|name| words(name)).for_each(|word| *uses.entry(word).or_default() += 1);
    let mut by_word = BTreeMap::<Option<&str>, Vec<&str>>::new();
    for name in &names {
        let own = words(name).into_iter().filter(|word| uses[word] < names.len());
        let best =
            own.min_by_key(|word| (word.len() < TELLING_LENGTH, uses[word], Reverse(word.len())));
        by_word.entry(best.filter(|_| chosen.len() < MOST_WORDS)).or_default().push(name);
    }
    for (word, names) in by_word {
        if let Some(word) = word {
            tell_apart(function, &[chosen, &[word]].concat(), names, short);
            continue;
        }
        for (number, name) in (1..).zip(&names) {
            let mut text = function.to_owned();
            text.extend((!chosen.is_empty()).then(|| format!(" [{}]", chosen.join(", "))));
            text.extend((names.len() > 1).then(|| format!(" #{number}")));
            short.insert(name, text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_go_unless_they_tell_two_kernels_apart() {
        let names = [
            ("void at::each<4, at::Add<float>, Array<3>>(int, at::Add<float>)", "at::each [float]"),
            (
                "void at::each<4, at::Add<double>, Array<3>>(int, at::Add<double>)",
                "at::each [double]",
            ),
            ("void at::each<4, at::GeluKernel(int)::{lambda()#1}>(int)", "at::each [GeluKernel]"),
            ("void ns::(anonymous namespace)::sum<(Op)1>(float const*)", "ns::sum"),
            ("std::enable_if<true, void>::type swap<a, b>()", "swap #1"),
            ("std::enable_if<true, void>::type swap<b, a>()", "swap #2"),
            ("nvjet_tst_64x8_TNT", "nvjet_tst_64x8_TNT"),
            ("graph of 3 kernels", "graph of 3 kernels"),
            ("<>", "<>"),
            ("é(", "é("),
        ];
        let short = shorten(names.map(|name| name.0));
        names.iter().for_each(|(name, expected)| assert_eq!(short[name], *expected));
    }

    #[test]
    fn different_names_stay_different() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts = ["f", "long_word", "other_word", "<", ">", "(", ")", ", ", "::", "1"];
        let mut name =
            || String::from_iter((0..rng.usize(1..8)).map(|_| parts[rng.usize(..parts.len())]));
        let names = Vec::from_iter((0..2000).map(|_| name()));
        let short = shorten(names.iter().map(String::as_str));
        assert_eq!(BTreeSet::from_iter(short.values()).len(), BTreeSet::from_iter(&names).len());
    }
}

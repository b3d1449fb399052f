//! The command line helps a user who mistypes, comes from perf, or leaves an argument out.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::Sandbox;

#[test]
fn a_mistyped_subcommand_gets_a_suggestion_unless_it_is_a_program() {
    let sandbox = Sandbox::new();
    for (typed, meant) in [("reprot t --json", "report"), ("jbo", "job"), ("doctr", "doctor")] {
        sandbox.vesper(typed).run().expect(127, &format!("did you mean `vesper {meant}`?"));
    }
    for words in ["no-such-program", "./reprot", "-- reprot", "record reprot"] {
        let said = sandbox.vesper(words).run().expect(127, "cannot run").stderr;
        assert!(!said.contains("did you mean"), "{said}");
    }
    let script = "printf '#!/bin/sh\\nexit 7' >reprot; chmod +x reprot; PATH=$PWD $VESPER reprot";
    sandbox.shell(script).run().expect(7, "recorded");
}

#[test]
fn call_graph_takes_only_perfs_words_as_its_value() {
    let sandbox = Sandbox::new();
    for (words, stacks, unwind, command) in [
        ("--call-graph dwarf ./app", true, "dwarf", "./app"),
        ("--call-graph fp -F 99 -- ./app", true, "fp", "./app"),
        ("--call-graph=fp ./app", true, "fp", "./app"),
        ("--call-graph fp -p 1", true, "fp", ""),
        ("--call-graph fp fp", true, "fp", "fp"),
        ("--call-graph fp --call-graph dwarf ./app", true, "dwarf", "./app"),
        ("--call-graph ./prog fp", true, "auto", "./prog fp"),
        ("--call-graph dwarfs", true, "auto", "dwarfs"),
        ("--call-graph -- fp", true, "auto", "fp"),
        ("-g fp", true, "auto", "fp"),
        ("perf record --call-graph fp ls", false, "auto", "perf record --call-graph fp ls"),
        ("--call-graph fp ./app --call-graph=dwarf", true, "fp", "./app --call-graph=dwarf"),
        ("-- --call-graph fp", false, "auto", "--call-graph fp"),
    ] {
        let subcommands = if command.is_empty() { &[""][..] } else { &["", "job"] };
        for subcommand in subcommands {
            let dumped = sandbox.vesper(&format!("{subcommand} --dump-config {words}")).succeed();
            let config: Value = serde_json::from_str(&dumped.stdout).unwrap();
            let cpu = &config["sources"]["cpu"];
            assert_eq!(
                json!([cpu["sampling"]["stacks"], cpu["unwind"], config["command"]]),
                json!([stacks, unwind, Vec::from_iter(command.split_whitespace())]),
                "{subcommand} {words}"
            );
        }
    }
    sandbox.vesper("--call-graph=lbr true").run().expect(2, "lbr");
}

/// Checks the help of `vesper WORDS` and of its subcommands, and returns how many there are.
fn check_help(sandbox: &Sandbox, words: &str) -> usize {
    let [short, long] =
        ["-h", "--help"].map(|flag| sandbox.vesper(&format!("{words} {flag}")).succeed().stdout);
    for help in [&short, &long] {
        let examples = help.split_once("\nUsage:").unwrap().0.split_once("\nExamples:\n");
        let own = |line: &str| !line.contains('#') && line.contains("vesper ");
        assert!(examples.is_some_and(|examples| examples.1.lines().any(own)), "{help}");
    }
    let list =
        ["\nSubcommands:\n", "\nActions:\n"].iter().find_map(|title| short.split_once(title));
    let lines = list.map_or("", |list| list.1).lines().take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let below = names.filter(|name| !["", "help"].contains(name));
    let words = if words.trim() == "ctl" { "ctl DIR" } else { words };
    1 + below.map(|name| check_help(sandbox, &format!("{words} {name}"))).sum::<usize>()
}

#[test]
fn each_help_opens_with_examples() {
    assert_eq!(check_help(&Sandbox::new(), ""), 15);
}

#[test]
fn report_without_an_argument_takes_the_newest_trace() {
    let sandbox = Sandbox::new();
    sandbox.vesper("report").run().expect(2, "has no trace");
    for (name, hours_old) in [("a", 3), ("b", 1), ("c", 2)] {
        sandbox.vesper(&format!("-q -o {name} true")).succeed();
        let time = SystemTime::now() - Duration::from_secs(3600 * hours_old);
        File::open(sandbox.path(name).join("traces.otf2")).unwrap().set_modified(time).unwrap();
    }
    std::fs::create_dir(sandbox.path("no-trace")).unwrap();
    let newest = sandbox.vesper("report --json").run().expect(0, "reading b, the newest");
    assert_eq!(newest.stdout, sandbox.vesper("report b --json").succeed().stdout);
    sandbox.shell("cd c && $VESPER report").run().expect(0, "reading ., the newest");

    sandbox.vesper("-q -o d --no-convert true").succeed();
    sandbox.vesper("report").run().expect(125, "vesper recover d");
}

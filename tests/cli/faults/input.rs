//! What lies past a limit that `docs/limits.md` states.

use super::unruly;
use crate::support::{Sandbox, build};

#[test]
fn an_option_past_its_limit_is_refused_before_anything_starts() {
    for (words, text) in [
        ("-i 9us", "from 10us to 1h"),
        ("--nec --nec-readout-interval 61min", "from 10us to 1h"),
        ("--duration 9000h", "at most a year"),
        ("-F 1000001", "1..=1000000"),
        ("-E faults --metric-frequency 100001", "1..=100000"),
        ("-g --stack-size 64K", "from 64 to 63K"),
        ("-g --stack-size 8", "from 64 to 63K"),
        ("-m 1048576", "at most 1 GiB"),
        ("--max-size 63K", "at least 64K"),
        ("--max-size lots", "like 500M"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.vesper(words).words("touch ran").run().expect(2, text);
        assert_eq!(sandbox.path(".").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_stack_deeper_than_the_copy_keeps_its_inner_frames() {
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper("-g --stack-size 63K -F 500 --no-kernel -o t").arg(unruly());
    vesper.arg("recurses").run().expect(7, "did not fit --stack-size");
    let trace = sandbox.trace();
    let deepest = trace.stacks().into_iter().max_by_key(Vec::len).unwrap();
    assert!((1000..8192).contains(&deepest.len()) && deepest[1..3] == ["[cut stack]", "descend"]);
}

#[test]
fn a_name_past_32_kib_is_cut_and_shows_it() {
    let (sandbox, name) = (Sandbox::new(), "n".repeat(100_000));
    let program = build::program("tests/programs/named.c", &format!("-DNAME={name}"));
    sandbox.vesper("-o t").arg(program).succeed();
    assert!(sandbox.trace().samples_in("", &format!("{}...", &name[..32 << 10])) > 160);
}

//! `node CPUS SECONDS plain|stacks|kept DIR`: replays a node, for `benches/cost.py`.

fn main() -> anyhow::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let [cpus, seconds, mode, directory] = &words[..] else {
        anyhow::bail!("run benches/cost.py, which calls this");
    };
    let (cpus, seconds) = (cpus.parse()?, seconds.parse()?);
    // An eighth of that is one turnover, so 50 s make a thousand.
    let keep_last = (mode == "kept").then_some(0.4);
    let figures = vesper::harness::node::replay(
        (cpus, seconds),
        mode == "stacks",
        keep_last,
        directory.as_ref(),
    )?;
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}

//! `vesper doctor --self-test`: records known loads on the real devices, and writes what came of it
//! into one file for a bug report.

mod loads;

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use self::loads::{Load, Recorded};
use crate::message::printable;
use crate::source::perf::paranoid_level;
use crate::{machine, output, topology};

const FILE: &str = "vesper-self-test.txt";

/// The exit status is 1 if a figure is wrong, or a load could not be recorded.
pub fn run() -> Result<u8> {
    let (mut text, mut is_sound) = (String::new(), true);
    let mut say = |line: String| {
        let line = printable(&without_user_data(&line)) + "\n";
        // A closed pipe, as with `| head`, is no error.
        let _ = std::io::stdout().write_all(line.as_bytes());
        text += &line;
    };
    platform().into_iter().for_each(&mut say);
    for load in &loads::ALL {
        match (load.has_device)().then(|| record(load)) {
            None => say(format!("--  {}: skipped, since there is none", load.name)),
            Some(Ok(None)) => say(format!(
                "--  {}: skipped, since it needs {}",
                load.name,
                words(load.compiler)[0]
            )),
            Some(Ok(Some((recorded, notices)))) => {
                for (name, known, tolerance, get) in load.figures {
                    let found = get(&recorded);
                    let is_right = found.is_some_and(|found| (found - known).abs() <= *tolerance);
                    let found =
                        found.map_or("missing".into(), |it| ((it * 1e3).round() / 1e3).to_string());
                    let verdict = if is_right { "ok" } else { "no" };
                    say(format!(
                        "{verdict}  {}: {name}: {found}; known: {known} ± {tolerance}",
                        load.name
                    ));
                    is_sound &= is_right;
                }
                notices.lines().for_each(|line| say(format!("    {line}")));
            }
            Some(Err(error)) => {
                format!("no  {}: {error:#}", load.name).lines().for_each(|line| say(line.into()));
                is_sound = false;
            }
        }
    }
    output::write(Path::new(FILE), |out| Ok(out.write_all(text.as_bytes())?))?;
    crate::message::notice(&format!("wrote {FILE}; attach it to a bug report"));
    Ok((!is_sound).into())
}

fn platform() -> Vec<String> {
    let kernel = nix::sys::utsname::uname().map(|it| it.release().to_string_lossy().into_owned());
    let (version, architecture) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let (kernel, level) = (kernel.unwrap_or_default(), paranoid_level());
    let mut lines = vec![format!(
        "Vesper {version} on {architecture}, Linux {kernel}, perf_event_paranoid {level}"
    )];
    lines.extend(topology::models());
    lines
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// With the notices of the recording. `None` if the compiler is missing.
fn record(load: &Load) -> Result<Option<(Recorded, String)>> {
    let (work, vesper) = (tempfile::tempdir()?, std::env::current_exe()?);
    std::fs::write(work.path().join(load.source.0), load.source.1)?;
    let run = |program: &Path, arguments: String| {
        Command::new(program)
            .args(words(&arguments))
            .current_dir(&work)
            .stdin(Stdio::null())
            .output()
    };
    let texts = |step: &str, output: std::process::Output| {
        let [out, error] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        if !output.status.success() {
            bail!("{step} has ended with {}\n{error}", output.status);
        }
        Ok((out, error))
    };
    let (compiler, flags) = load.compiler.split_once(' ').unwrap_or_default();
    match run(compiler.as_ref(), format!("{flags} {} -o load", load.source.0)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        compiled => texts("the compiler", compiled?)?,
    };
    let (output, notices) =
        texts("the recording", run(&vesper, format!("-q -o t {}", load.record))?)?;
    let (report, _) =
        texts("the report", run(&vesper, format!("report t --json {}", load.report))?)?;
    Ok(Some((Recorded { report: serde_json::from_str(&report)?, output }, notices)))
}

/// Messages can name paths, the host and the user.
fn without_user_data(line: &str) -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
    let private =
        [Some(machine::host_name()), user.filter(|it| !it.uid.is_root()).map(|it| it.name)];
    let clean = |word: &'_ str| {
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_private = word.contains('/') || private.iter().flatten().any(|name| name == bare);
        if is_private { "[removed]".to_owned() } else { word.into() }
    };
    Vec::from_iter(line.split(' ').map(clean)).join(" ")
}

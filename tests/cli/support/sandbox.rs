//! A scratch directory, and the processes that a test runs in it.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::{Trace, is_root, path_from, wait_until};

const NOBODY: u32 = 65534;

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        // A test's first sandbox starts its count.
        super::steal::seconds();
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        Self(directory)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Copies a file in, where any user can reach it. `cp` does it, since a descriptor of ours
    /// could leak into another test's child, and keep the file from being executed.
    pub fn install(&self, file: &Path, name: &str) -> PathBuf {
        assert!(Command::new("cp").arg(file).arg(self.path(name)).status().unwrap().success());
        self.path(name)
    }

    pub fn binary() -> PathBuf {
        path_from("VESPER_BIN", env!("CARGO_BIN_EXE_vesper"))
    }

    /// `vesper` with these words, which are split as a shell would.
    pub fn vesper(&self, words: &str) -> Vesper {
        let mut vesper = self.command(Self::binary());
        vesper.0.args(shlex::split(words).unwrap());
        vesper
    }

    /// A shell script, in which `$VESPER` is the binary.
    pub fn shell(&self, script: &str) -> Vesper {
        self.command("bash").arg("-c").arg(script).env("VESPER", Self::binary())
    }

    /// The same for an ordinary user.
    pub fn shell_as_user(&self, script: &str) -> Vesper {
        if !self.path("vesper").exists() {
            self.install(&Self::binary(), "vesper");
        }
        let mut shell = self.shell(script).env("VESPER", self.path("vesper"));
        if is_root() {
            shell.0.uid(NOBODY).gid(NOBODY);
        }
        shell
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Vesper {
        let mut command = Command::new(program);
        command.current_dir(&self.0).process_group(0).env("TMPDIR", self.0.path());
        Vesper(command)
    }

    /// Checks and reads the trace in `t`.
    pub fn trace(&self) -> Trace {
        Trace::read(&self.path("t"))
    }

    /// The JSON of `report` on that trace.
    pub fn report(&self, options: &str) -> serde_json::Value {
        let outcome = self.vesper(&format!("report t --json {options}")).succeed();
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    /// Waits until the recording in `t` has begun.
    pub fn wait_for_spool(&self) {
        wait_until(|| {
            fs::metadata(self.path("t/vesper.spool")).is_ok_and(|spool| spool.len() > 100)
        });
    }
}

/// A command that is yet to run.
pub struct Vesper(pub Command);

impl Vesper {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn words(mut self, words: &str) -> Self {
        self.0.args(shlex::split(words).unwrap());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn start(mut self) -> Running {
        let stderr = tempfile::tempfile().unwrap();
        self.0.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone().unwrap());
        let mut child = self.0.spawn().unwrap();
        Running { stdout: BufReader::new(child.stdout.take().unwrap()), stderr, child }
    }

    pub fn run(self) -> Outcome {
        self.start().finish()
    }

    #[track_caller]
    pub fn succeed(self) -> Outcome {
        self.run().expect(0, "")
    }
}

/// Its process group is killed when this is dropped.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: fs::File,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// The id and the name of each child that has not ended.
    pub fn live_children(&self) -> impl Iterator<Item = (Pid, String)> {
        fs::read_dir("/proc").unwrap().filter_map(|entry| {
            let status = fs::read_to_string(entry.ok()?.path().join("status")).ok()?;
            let field = |name| Some(status.lines().find_map(|l| l.strip_prefix(name))?.trim());
            let is_ours = field("PPid:")?.parse() == Ok(self.pid().as_raw());
            let child = (Pid::from_raw(field("Pid:")?.parse().ok()?), field("Name:")?.into());
            (is_ours && !field("State:")?.starts_with('Z')).then_some(child)
        })
    }

    /// The recorder, where this is the supervisor.
    pub fn recorder(&self) -> Pid {
        self.live_children().find(|(_, name)| name == "vesper-recorder").unwrap().0
    }

    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let (mut stdout, mut stderr) = (String::new(), Vec::new());
        self.stdout.read_to_string(&mut stdout).unwrap();
        let status = self.child.wait().unwrap().code();
        std::io::Seek::rewind(&mut self.stderr).unwrap();
        self.stderr.read_to_end(&mut stderr).unwrap();
        Outcome { status, stdout, stderr: String::from_utf8(stderr).unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Checks the status, and that standard error has `text`.
    #[track_caller]
    pub fn expect(self, status: i32, text: &str) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        eprint!("{}", self.stderr);
        self
    }
}

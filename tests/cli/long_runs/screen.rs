//! `--live` and `ctl live`, in a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, killpg};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;

use crate::cuda::with_cuda;
use crate::sms::placement::Gpu;
use crate::support::card::Card;
use crate::support::daemon::State;
use crate::support::{Sandbox, Vesper, build, is_root, wait_until};

struct Terminal {
    keyboard: File,
    device: OwnedFd,
    parser: Arc<Mutex<vt100::Parser>>,
    shell: Child,
}

impl Terminal {
    /// Runs a command whose controlling terminal this is.
    fn run(Vesper(inner): Vesper) -> Self {
        let size = Winsize { ws_row: 60, ws_col: 140, ws_xpixel: 0, ws_ypixel: 0 };
        let pair = openpty(&size, None).unwrap();
        let mut command = Command::new("setsid");
        command.arg("--ctty").arg(inner.get_program()).args(inner.get_args()).env("TERM", "xterm");
        command.envs(inner.get_envs().map(|(name, value)| (name, value.unwrap())));
        let end = || pair.slave.try_clone().unwrap();
        command
            .current_dir(inner.get_current_dir().unwrap())
            .stdin(end())
            .stdout(end())
            .stderr(end());
        let parser = Arc::new(Mutex::new(vt100::Parser::new(size.ws_row, size.ws_col, 0)));
        let (mut display, shared) = (File::from(pair.master.try_clone().unwrap()), parser.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(len @ 1..) = display.read(&mut bytes) {
                shared.lock().unwrap().process(&bytes[..len]);
            }
        });
        Self {
            keyboard: pair.master.into(),
            shell: command.spawn().unwrap(),
            device: pair.slave,
            parser,
        }
    }

    fn text(&self) -> String {
        self.parser.lock().unwrap().screen().contents()
    }

    /// Returns the first screen that is as wanted.
    #[track_caller]
    fn wait_for(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            match self.text() {
                text if is_wanted(&text) => return text,
                text => assert!(start.elapsed() < Duration::from_secs(30), "{text}"),
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    fn assert_restored(&self) {
        let modes = LocalFlags::ECHO | LocalFlags::ICANON;
        wait_until(|| {
            let parser = self.parser.lock().unwrap();
            let is_plain = !parser.screen().alternate_screen() && !parser.screen().hide_cursor();
            is_plain && tcgetattr(&self.device).unwrap().local_flags.contains(modes)
        });
    }

    fn signal_all(&self, signal: Signal) {
        let _ = killpg(Pid::from_raw(self.shell.id() as i32), signal);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.shell.try_wait() {
            self.signal_all(Signal::SIGKILL);
            let _ = self.shell.wait();
        }
    }
}

/// The percentage on the first line that has this name.
fn share(screen: &str, name: &str) -> f64 {
    let words = screen.lines().filter(|line| line.contains(name)).flat_map(str::split_whitespace);
    words.filter_map(|word| word.strip_suffix('%')?.parse().ok()).next().unwrap_or(0.0)
}

#[test]
fn the_screen_shows_a_known_load_below_the_command_s_output_and_keeps_no_trace() {
    let sandbox = Sandbox::new();
    let script = "echo first; sleep 2; echo second; exec \"$0\" 100";
    let mut terminal =
        Terminal::run(sandbox.vesper("--live sh -c").arg(script).arg(build::split()));
    let screen = terminal.wait_for(|screen| {
        (70.0..80.0).contains(&share(screen, "three_quarters"))
            && (20.0..30.0).contains(&share(screen, "one_quarter"))
    });
    assert!(screen.contains("first\nsecond\n"), "{screen}");
    terminal.press("/one_q\n");
    terminal
        .wait_for(|screen| screen.contains("one_quarter") && !screen.contains("three_quarters"));
    terminal.press("s");
    terminal.wait_for(|screen| screen.contains("sort (name)"));
    terminal.press("w");
    wait_until(|| {
        sandbox
            .path("")
            .read_dir()
            .unwrap()
            .any(|it| it.unwrap().path().join("traces.otf2").exists())
    });
    terminal.press("\x03");
    terminal.shell.wait().unwrap();
    terminal.assert_restored();
    assert!(!terminal.wait_for(|screen| !screen.contains("one_quarter  ")).contains("recorded "));
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn cards_and_gpus_are_shown_and_the_picture_can_be_frozen() {
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let words = format!("--nec --cuda -o t cuda_program {} wait", "clustered nap ".repeat(100));
    let vesper = with_cuda(sandbox.vesper(&words), 13).env("VESPER_NEC_ROOT", sandbox.path("nec"));
    let recording = vesper.start();
    sandbox.wait_for_spool();
    let mut terminal = Terminal::run(sandbox.vesper("ctl t live"));
    terminal.wait_for(|screen| {
        let is_thread =
            |line: &str| [&tid.to_string(), "2,800", "hot"].iter().all(|it| line.contains(it));
        screen.lines().any(is_thread) && screen.contains("GPU1") && screen.contains("axpy")
    });
    terminal.press("p");
    let frozen = terminal.wait_for(|screen| screen.contains("the screen is paused"));
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(terminal.text(), frozen);
    terminal.press("q");
    assert!(terminal.shell.wait().unwrap().success());
    terminal.assert_restored();
    assert!(recording.live_children().count() > 1);
}

#[test]
fn the_terminal_is_restored_even_after_a_kill() {
    let sandbox = Sandbox::new();
    let _recording = sandbox.vesper("-o t").arg(build::split()).arg("100").start();
    sandbox.wait_for_spool();
    let mut terminal =
        Terminal::run(sandbox.shell("$VESPER ctl t live & echo $! >pid; wait; sleep 100"));
    terminal.wait_for(|screen| screen.contains("three_quarters"));
    sandbox.shell("kill -KILL $(cat pid)").succeed();
    terminal.assert_restored();
    terminal.press("echoed");
    terminal.wait_for(|screen| screen.contains("echoed"));
}

#[test]
fn a_command_still_gets_the_keyboard() {
    let sandbox = Sandbox::new();
    let mut terminal =
        Terminal::run(sandbox.vesper("--live -o t sh -c 'read line; echo \"$line\" >got'"));
    terminal.wait_for(|screen| screen.contains("Processes"));
    terminal.press("quite so\n");
    assert!(terminal.shell.wait().unwrap().success());
    assert_eq!(std::fs::read_to_string(sandbox.path("got")).unwrap(), "quite so\n");
    sandbox.trace().assert_whole();
}

#[test]
fn without_a_terminal_there_are_plain_lines() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.vesper("--live").arg(build::split()).arg("3").succeed();
    assert!(outcome.stdout.is_empty() && !outcome.stderr.contains('\x1b'));
    outcome.expect(0, "hottest CPU: ").expect(0, "% three_quarters");
}

#[test]
fn the_shares_of_kernels_that_are_mostly_untimed_are_estimates() {
    let (sandbox, program) = (Sandbox::new(), build::simulated_gpu().join("placement"));
    let script = "for round in 1 2 3 4; do $0 periodic; done";
    let vesper = Gpu::Simulated.vesper(&sandbox, "--live --cuda-sm --cuda-counters off sh -c");
    let lines = vesper.arg(script).arg(program).succeed().stderr;
    let shares = lines.split('~').skip(1).filter_map(|rest| rest.split_once("% stay"));
    // Each process is in `stay` for 0.5 s, and a line covers up to 3 s.
    let highest = shares.map(|(share, _)| share.parse::<u32>().unwrap()).max();
    assert!(highest.is_some_and(|percent| (12..=55).contains(&percent)), "{lines}");
}

#[test]
fn only_the_owner_may_watch() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let _recording = sandbox.vesper("-o t cat").start();
    sandbox.wait_for_spool();
    let refused = sandbox.shell_as_user("$VESPER ctl t live").run();
    assert!(refused.expect(125, "error: ").stdout.is_empty());
}

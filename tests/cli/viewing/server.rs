//! `report --serve`, and the index that it keeps.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::support::Running;

/// It ends when this is dropped.
pub struct Server {
    pub address: String,
    port: u16,
    token: String,
    process: Running,
}

impl Server {
    pub fn start(sandbox: &Sandbox, words: &str) -> Self {
        let option = if words.contains("--serve") { "report" } else { "report --serve" };
        let vesper =
            sandbox.vesper(option).words(words).env("XDG_CACHE_HOME", sandbox.path("cache"));
        let mut process = vesper.start();
        let address = process.read_line();
        let rest = address.strip_prefix("http://127.0.0.1:").and_then(|a| a.split_once("/?token="));
        let Some((port, token)) = rest else { panic!("{}", process.finish().stderr) };
        Self { port: port.parse().unwrap(), token: token.into(), address, process }
    }

    /// The status and the body of the reply.
    fn request(&self, line: &str, host: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let headers =
            format!("Host: {host}\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn post(&self, query: &Value) -> (u16, String) {
        self.request(&format!("POST /query?token={}", self.token), "localhost", &query.to_string())
    }

    #[track_caller]
    fn ask(&self, query: &Value) -> Value {
        let (status, body) = self.post(query);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Returns what it has said.
    fn stop(self) -> String {
        // A test that runs in the background has SIGINT ignored.
        self.process.signal(Signal::SIGTERM);
        self.process.finish().stderr
    }
}

const INDEX: &str = "job/traces.vesper-index";

fn all_items() -> Value {
    json!({"ask": "items", "rows": Vec::from_iter(0..99), "from": 0, "to": 2000 * MS, "limit": 9999})
}

#[test]
fn only_a_request_with_the_token_and_a_loopback_name_is_answered() {
    let sandbox = with(&["job"]);
    let (server, other) = (Server::start(&sandbox, "job"), Server::start(&sandbox, "job"));
    assert!(server.token.len() == 32 && server.token != other.token);
    let own = format!("/?token={}", server.token);
    for (target, host, status) in [
        (&*own, "127.0.0.1:8000", 200),
        (&own, "localhost", 200),
        (&own, "rebound.invalid", 403),
        (&own, "localhost.invalid:80", 403),
        ("/", "localhost", 403),
        ("/?token=", "localhost", 403),
        (&format!("/?token={}", other.token), "localhost", 403),
        (&format!("/job/traces.def?token={}", server.token), "localhost", 404),
    ] {
        assert_eq!(server.request(&format!("GET {target}"), host, "").0, status, "{target} {host}");
    }
    assert_eq!(server.request("POST /query", "localhost", r#"{"ask":"outline"}"#).0, 403);
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    assert_has(&sockets, &[&format!("0100007F:{:04X} 00000000:0000 0A", server.port)]);
    let tunnel = format!("ssh -N -L {0}:127.0.0.1:{0} ", server.port);
    assert_has(&server.stop(), &[&tunnel]);
}

#[test]
fn a_port_that_is_given_is_used_unless_it_is_taken() {
    let (sandbox, taken) = (with(&["cpus"]), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    let refusal = format!("cannot listen on port {port}: address in use\nhelp: give another");
    sandbox.vesper(&format!("report cpus --serve={port}")).run().expect(125, &refusal);
    drop(taken);
    assert_eq!(Server::start(&sandbox, &format!("cpus --serve={port}")).port, port);
}

#[test]
fn odd_queries_get_an_answer_or_a_refusal() {
    let sandbox = with(&["job"]);
    let (server, mut rng) = (Server::start(&sandbox, "job"), fastrand::Rng::with_seed(21));
    for _ in 0..150 {
        let mut number = || *rng.choice(&[0, 1, 7, 500 * MS, 1 << 32, u64::MAX]).unwrap();
        let [from, to, size] = [number(), number(), number()];
        let ask = rng.choice(["bars", "items", "costs", "find", "summary", "source", "x"]).unwrap();
        let rows = [rng.u32(..40), rng.u32(..40), u32::MAX];
        let query = json!({
            "ask": ask, "rows": rows, "groups": [rows], "tracks": rows, "regions": rows,
            "from": from, "to": to, "resolution": size, "limit": size, "path": size,
            "after": [from, -1], "is_backwards": rng.bool(),
        });
        assert!([200, 400, 422].contains(&server.post(&query).0), "{query}");
    }
    assert!(!server.stop().contains("panicked"));
}

#[test]
fn source_is_served_only_from_under_the_root() {
    let sandbox = with_views(&["script"]);
    fs::create_dir(sandbox.path("src")).unwrap();
    fs::write(sandbox.path("run.py"), "outside").unwrap();
    std::os::unix::fs::symlink("../run.py", sandbox.path("src/run.py")).unwrap();
    for (root, lines) in [("src", json!(null)), (".", json!(["outside"]))] {
        let server = Server::start(&sandbox, &format!("script --source-root {root}"));
        let paths = server.ask(&json!({"ask": "outline"}))["stacks"]["paths"].take();
        let path =
            paths.as_array().unwrap().iter().position(|p| p == "/built/elsewhere/pkg/run.py");
        assert_eq!(server.ask(&json!({"ask": "source", "path": path}))["lines"], lines);
    }
}

#[test]
fn the_index_is_private_and_is_built_again_only_when_stale_or_damaged() {
    let sandbox = with(&["job"]);
    let sums = || sandbox.shell("cksum job/traces.{otf2,def} job/traces/*").succeed().stdout;
    let times = |server: &Server| {
        let rows = server.ask(&all_items());
        Vec::from_iter(rows.as_array().unwrap().iter().map(|items| columns(items, "0 1")))
    };
    let (before, expected) = (sums(), times(&Server::start(&sandbox, "job")));
    assert_eq!(fs::metadata(sandbox.path(INDEX)).unwrap().mode() & 0o777, 0o600);
    let index = || fs::File::options().write(true).open(sandbox.path(INDEX)).unwrap();
    let is_rebuilt = |change: &dyn Fn(&fs::File)| {
        let old = index();
        change(&old);
        assert_eq!(times(&Server::start(&sandbox, "job")), expected);
        old.metadata().unwrap().nlink() == 0
    };
    assert!(!is_rebuilt(&|_| ()));
    assert!(is_rebuilt(&|_| _ = sandbox.shell("touch -d yesterday job/traces/3.evt").succeed()));
    assert!(is_rebuilt(&|file| file.set_len(file.metadata().unwrap().len() - 1).unwrap()));
    assert!(is_rebuilt(&|file| file.set_len(0).unwrap()));

    // Damage within a block shows only when that is read.
    index().write_all_at(&[0x55; 4000], 12).unwrap();
    let server = Server::start(&sandbox, "job");
    assert_eq!(server.post(&all_items()).0, 409);
    assert_eq!(times(&server), expected);
    assert_has(&server.stop(), &["index is damaged, so it is built again"]);
    assert_eq!(sums(), before);
}

#[test]
fn indexing_shows_its_progress_only_on_a_terminal() {
    let sandbox = with(&["job"]);
    let script = "script -qec 'stty cols 80; $VESPER report job --html a.html' /dev/null";
    let shown = sandbox.shell(script).env("TERM", "xterm").succeed().stdout;
    assert_has(&shown, &["vesper: indexing", " 0%", "finishing the overview", " 100%"]);
    assert!(!sandbox.vesper("report job --html b.html").succeed().stderr.contains("indexing"));
}

#[test]
fn the_index_of_a_read_only_trace_goes_to_the_cache_directory() {
    let sandbox = with(&["job"]);
    let set_mode = |mode| fs::set_permissions(sandbox.path("job"), Permissions::from_mode(mode));
    set_mode(0o555).unwrap();
    Server::start(&sandbox, "job").ask(&all_items());
    let listing = sandbox.shell("stat -c %a cache/vesper cache/vesper/*").succeed().stdout;
    assert_eq!((&*listing, sandbox.path(INDEX).exists()), ("700\n600\n", false));
    let nowhere = sandbox.vesper("report job --serve").env("XDG_CACHE_HOME", "/dev/null");
    nowhere.run().expect(125, "help: set XDG_CACHE_HOME");
    set_mode(0o755).unwrap();
}

#[test]
fn a_report_from_a_later_time_skips_ahead_and_gives_the_same_figures() {
    let sandbox = with_viewer_traces(&["nested"]);
    let ranges = ["--from 204.8ms --to 300ms", "--from 409.65ms", "--from 777.777ms --to 800ms"];
    let reports = || ranges.map(|range| json_of(&sandbox, &format!("nested {range}")));
    let expected = reports();
    Server::start(&sandbox, "nested").stop();
    assert_eq!(reports(), expected);

    // An early record is made unreadable, in a way that leaves the index current.
    let file = fs::File::options().write(true).open(sandbox.path("nested/traces/0.evt")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(&[0x7f; 8], 19).unwrap();
    file.set_modified(modified).unwrap();
    assert_eq!(json_of(&sandbox, &format!("nested {}", ranges[2])), expected[2]);
    sandbox.vesper("report nested").run().expect(125, "damaged");
}

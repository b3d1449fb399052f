//! Runs the commands of those pages of `docs/recipes` that need no device.

use crate::support::{Sandbox, is_root};

/// The output must have the page's headings, and these words.
fn check(page: &str, expected: &str) {
    let text = std::fs::read_to_string(format!("docs/recipes/{page}.md")).unwrap();
    let commands = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("$ ")));
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(std::path::absolute("examples").unwrap(), sandbox.path("examples"))
        .unwrap();
    let start = "set -e; PATH=${VESPER%/*}:$PATH; export OMPI_ALLOW_RUN_AS_ROOT{,_CONFIRM}=1 \
                 OMPI_MCA_rmaps_base_oversubscribe=1";
    let output = sandbox.shell(&format!("{start}\n{}", commands.join("\n"))).succeed().stdout;
    let shown = text.split("```").nth(1).unwrap().lines();
    let headings = shown.filter(|line| line.starts_with(char::is_uppercase));
    headings
        .chain([expected])
        .for_each(|words| assert!(output.contains(words), "no {words:?} in {output}"));
}

fn has_mpi() -> bool {
    Sandbox::new().shell("command -v mpicc mpirun").run().status == Some(0)
}

#[test]
fn why_is_my_mpi_job_slow() {
    skip_unless!(has_mpi(), "Open MPI");
    check("slow-mpi-job", "1  relax");
}

#[test]
fn where_does_my_job_hang() {
    skip_unless!(has_mpi(), "Open MPI");
    check("hang", "MPI_Recv  halo.c:21  swap_edges");
}

#[test]
fn did_this_commit_slow_it_down() {
    check("regression", "\nslower\n");
}

#[test]
fn who_is_using_this_node() {
    skip_unless!(is_root(), "root");
    check("who-uses-this-node", "  root");
}

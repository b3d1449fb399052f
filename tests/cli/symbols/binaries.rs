//! Symbols and lines in stripped, split and compressed binaries.

use super::{count_ending_with, record};
use crate::host::works;
use crate::support::Context;

#[test]
fn a_stripped_program_has_the_names_in_its_mini_debug_info() {
    let (trace, _) = record(
        "cc -O1 $0/named.c -o whole; objcopy --only-keep-debug whole mini; objcopy -S -K named mini
        xz mini; objcopy -S --add-section .gnu_debugdata=mini.xz whole p; $VESPER -o t ./p",
    );
    assert!(trace.samples_in("", "named") > 160);
}

#[test]
fn names_come_from_dwarf_alone_from_an_unlinked_debug_file_and_without_section_headers() {
    for script in [
        "cc -g -O1 $0/named.c -o p; objcopy -N named p",
        "cc -g -O1 -Wl,--build-id $0/named.c -o p; objcopy --only-keep-debug p p.debug; strip p",
        // `e_shoff`, `e_shnum` and `e_shstrndx` become 0.
        "sed 's/ static / /' $0/named.c | cc -O1 -fno-inline -rdynamic -I$0 -xc - -o p
        dd if=/dev/zero of=p bs=8 seek=5 count=1 conv=notrunc
        dd if=/dev/zero of=p bs=4 seek=15 count=1 conv=notrunc",
    ] {
        let (trace, _) = record(&format!("{script}; $VESPER -g -o t ./p"));
        assert!(count_ending_with(&trace, &["main", "run", "named"]) > 160, "{script}");
    }
}

/// Builds `p` with a function `inner` that is inlined into `main`, and checks that it is seen.
#[track_caller]
fn assert_inlined_function_is_named(build: &str) {
    let (trace, _) = record(&format!("cp $0/inlines.c $0/spin.h .; {build}; $VESPER -g -o t ./p"));
    assert!(count_ending_with(&trace, &["main", "inner"]) > 70, "{build}");
    let on_line = |leaf: &&Context| leaf.line == 6 && leaf.file.ends_with("inlines.c");
    assert!(trace.leaves("").into_iter().filter(on_line).count() > 70, "{build}");
}

#[test]
fn split_dwarf_is_read_from_objects_and_packages() {
    skip_unless!(works("llvm-dwp --version"), "llvm-dwp");
    for build in [
        "cc -g -O1 -gsplit-dwarf inlines.c -o p",
        "mkdir b; cd b; clang -g -O1 -gsplit-dwarf -c ../inlines.c; cc *.o -o p; mv * ..; cd ..",
        "cc -gdwarf-4 -O1 -gsplit-dwarf inlines.c -o p; dwp -e p; rm *.dwo",
        "clang -gdwarf-5 -O1 -gsplit-dwarf -c inlines.c; cc *.o -o p; llvm-dwp *.dwo -o p.dwp; rm *.dwo",
    ] {
        assert_inlined_function_is_named(build);
    }
}

#[test]
fn the_dwo_file_of_another_build_is_ignored() {
    let (trace, _) = record(
        "cc -g -O1 -gsplit-dwarf $0/inlines.c -o p; mv p first
        cc -g -O1 -gsplit-dwarf -Dinner=other $0/inlines.c -o p; $VESPER -g -o t ./first",
    );
    assert!(trace.samples_in("", "main") > 70 && trace.hits("", "other") == 0);
}

#[test]
fn dwarf_that_dwz_has_shared_or_that_is_compressed_is_read() {
    skip_unless!(works("dwz --version"), "dwz");
    for last in [
        "cp p q; mkdir shared; dwz -m shared/common -M shared/common p q",
        "cp p q; dwz --dwarf-5 -m common -M $PWD/common p q",
        "objcopy --compress-debug-sections=zlib-gnu p",
        "objcopy --compress-debug-sections=zstd p",
    ] {
        assert_inlined_function_is_named(&format!("cc -g -O1 inlines.c -o p; {last}"));
    }
}

#[test]
fn plt_stubs_are_named_after_their_functions_with_each_linker() {
    skip_unless!(works("ld.lld --version"), "lld");
    let mut links = vec!["", "-fuse-ld=gold", "-fuse-ld=lld"];
    links.extend(cfg!(target_arch = "x86_64").then_some("-fcf-protection -Wl,-z,ibtplt,-z,now"));
    for link in links {
        let (trace, _) = record(&format!(
            "echo 'int one(int x) {{ return x; }} int two(int x) {{ return -x; }}' >l.c
            echo 'int one(int), two(int); int main() {{ for (int i = 0; i < 5e7; i++) one(two(i)); }}' >p.c
            cc -O1 -shared -fPIC l.c -o l.so; cc -O1 {link} p.c ./l.so -o p; $VESPER -F 4000 -o t ./p"
        ));
        assert!(trace.hits("", "one@plt") + trace.hits("", "two@plt") > 5, "{link}");
        assert!(trace.leaves("").iter().all(|leaf| !leaf.name.starts_with("p+0x")), "{link}");
    }
}

#[test]
fn a_stripped_go_program_has_functions_and_lines() {
    skip_unless!(works("go version"), "Go");
    for flags in ["-ldflags='-s -w'", "-buildmode=pie -ldflags='-s -w -linkmode=external'"] {
        let (trace, _) = record(&format!(
            "GOCACHE=$0/../../target/go-cache go build -o p {flags} $0/stripped.go; $VESPER -g -o t ./p"
        ));
        assert!(count_ending_with(&trace, &["main.main", "main.(*solver).step"]) > 100, "{flags}");
        let steps = trace.leaves("").into_iter().filter(|leaf| leaf.name == "main.(*solver).step");
        let on_line =
            |leaf: &&Context| leaf.file.ends_with("/stripped.go") && (10..=11).contains(&leaf.line);
        assert!(steps.filter(on_line).count() > 100, "{flags}");
    }
}

//! The project's own scripts pass, and a script that expects something wrong does not.

use std::fs;
use std::path::Path;
use std::process::Command;
use tenantstore_conformance::{run_folder, run_script};

const DATA: &str = r#"
load 1m
  heat{kiln="a"} 1 2 3
  heat{kiln="b"} 4 5 6
  wait {{count:3 sum:4 z_bucket:1 z_bucket_w:0.5 buckets:[2] counter_reset_hint:gauge}}
  sizes {{schema:-53 count:1 custom_values:[2] buckets:[1]}}

"#;

#[test]
fn the_projects_own_scripts_pass() {
    let report = run_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts")).unwrap();
    assert!(report.passed > 0 && report.failures.is_empty(), "{report}");
}

/// The eval passes as it is, and fails after each single replacement. `|` ends a line.
#[track_caller]
fn assert_notices(eval: &str, mistakes: &[(&str, &str)]) {
    let run = |eval: &str| run_script("script", &format!("{DATA}{}", eval.replace('|', "\n"))).unwrap();
    assert_eq!(run(eval).to_string(), "1 passed, 0 failed");
    for (right, wrong) in mistakes {
        let report = run(&eval.replacen(right, wrong, 1));
        assert_eq!((report.passed, report.failures.len()), (0, 1), "{right} became {wrong}");
    }
}

#[test]
fn wrong_series_and_values_fail() {
    assert_notices(
        r#"eval instant at 1m sort(heat)|expect ordered|heat{kiln="a"} 2.000001|heat{kiln="b"} 5"#,
        &[
            ("2.000001", "2.00001"),
            ("2.000001", "NaN"),
            ("2.000001", "Inf"),
            ("2.000001", "{{count:2}}"),
            ("|heat{", "|{"),
            (r#"|heat{kiln="b"} 5"#, ""),
            (" 5", r#" 5|heat{kiln="c"} 5"#),
            ("sort", "sort_desc"),
            ("sort", "sorted"),
            ("ordered", "fail"),
        ],
    );
    assert_notices(
        r#"eval range from 0 to 2m step 1m heat{kiln="a"} > 1|heat{kiln="a"} _ 2 3"#,
        &[("_ 2 3", "2 3"), ("_ 2 3", "_ 2"), ("_ 2 3", "1 2 3"), ("_ 2 3", "_ 2 3 _"), ("_ 2 3", "_ 2 4")],
    );
    assert_notices("eval instant at 1m 1 + 1|2", &[("|2", "|3"), ("|2", "|{} 2"), ("|2", ""), ("1 + 1", "vector(2)")]);
    assert_notices(r#"eval instant at 1m "a"|expect string "a""#, &[(r#"g "a""#, r#"g "b""#)]);
}

#[test]
fn each_wrong_part_of_a_histogram_fails() {
    assert_notices(
        "eval instant at 0 wait|wait {{count:3 sum:4 z_bucket:1 z_bucket_w:0.5 buckets:[2 0] counter_reset_hint:gauge}}",
        &[
            ("count:3", "count:4"),
            ("count:3", "count:3 schema:1"),
            ("count:3", "count:3 offset:1"),
            ("count:3", "count:3 n_buckets:[1]"),
            ("sum:4", "sum:5"),
            ("z_bucket:1", "z_bucket:2"),
            ("0.5", "0.25"),
            ("[2 0]", "[3]"),
            ("gauge", "unknown"),
        ],
    );
    assert_notices(
        "eval instant at 0 sizes|sizes {{schema:-53 count:1 custom_values:[2] buckets:[1]}}",
        &[("[2]", "[3]")],
    );
}

#[test]
fn wrong_errors_and_annotations_fail() {
    assert_notices(
        r"eval instant at 0 quantile(2, heat)|expect warn regex: got 2 \(1:10\)|expect no_info|{} Inf",
        &[("1:10", "1:11"), ("regex", "msg"), ("no_info", "info"), (r"warn regex: got 2 \(1:10\)", "no_warn")],
    );
    assert_notices(
        r#"eval instant at 0 label_replace(heat, "kiln", "c", "", "")|expect fail regex: same labelset"#,
        &[("same labelset", "other"), ("regex", "msg"), ("|expect fail regex: same labelset", "")],
    );
}

#[test]
fn a_malformed_script_is_an_error_that_names_its_line() {
    let scripts = [
        "lode 1m",
        "load 1m|a 1+",
        "load 1m|a{b 1",
        "load 1m|a {{total:1}}",
        "load 1m|a@st -1m|a 1 2",
        "load 1m|a {{count:-1}}",
        "options fast",
        "eval instant at 0 a|a 1 2",
        "eval instant at 0 a|expect warn|expect no_warn",
    ];
    for script in scripts {
        let error = run_script("script", &format!("# A comment\n{}", script.replace('|', "\n"))).unwrap_err();
        assert_eq!(error.to_string(), "script:2", "{script}");
    }
}

#[test]
fn the_program_shows_each_failure_and_ends_with_the_counts() {
    let folder = tempfile::tempdir().unwrap();
    let run = || Command::new(env!("CARGO_BIN_EXE_tenantstore-conformance")).arg(folder.path()).output().unwrap();
    assert_eq!(run().status.code(), Some(2), "a folder without scripts is no success");

    fs::write(folder.path().join("a.test"), "eval instant at 0 vector(1)\n  {} 1\n").unwrap();
    assert_eq!((run().status.code(), run().stdout), (Some(0), b"1 passed, 0 failed\n".to_vec()));

    fs::write(folder.path().join("b.test"), "\neval instant at 0 vector(7)\n  {} 8\n").unwrap();
    let (status, text) = (run().status, String::from_utf8(run().stdout).unwrap());
    assert_eq!(status.code(), Some(1));
    for part in ["b.test:2: eval instant at 0 vector(7)\n", "expected:\n    {} 8\n", "got:\n    {} 7.0@0s\n"] {
        assert!(text.contains(part), "{text}");
    }
    assert!(text.ends_with("\n1 passed, 1 failed\n"), "{text}");
}

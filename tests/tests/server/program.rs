//! The `becalm` program.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Output, Stdio},
};

use becalm_tests::{eventually, site};
use serde_json::{Value, json};
use tempfile::TempDir;

const OPERATOR: &str = env!("CARGO_BIN_EXE_run-site");

/// A folder whose `steps` are saved as on Windows, as a List, and as JSON.
fn project() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let steps = folder.path().join("steps");
    fs::create_dir(&steps).unwrap();
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [site::crd(), site::manifest("1")]});
    let saved = format!("\u{feff}---\n# nothing\n---\n{list:#}\n---\n").replace('\n', "\r\n");
    fs::write(steps.join("1 create.yaml"), saved).unwrap();
    fs::write(steps.join("2.delete.json"), site::manifest("1").to_string()).unwrap();
    folder
}

/// Its servers keep their files in the project, so that their command lines name it.
fn chaos(project: &Path, options: &str, command: &[&str]) -> Command {
    let mut becalm = Command::new(env!("CARGO_BIN_EXE_run-becalm"));
    becalm.args(["chaos", "--patience", "8"]).args(options.split_whitespace());
    becalm.args(["steps", "--"]).args(command).current_dir(project).env("TMPDIR", project);
    becalm
}

fn error_of(mut command: Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert_eq!((status.code(), stdout.len()), (Some(2), 0), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stderr).unwrap()
}

#[test]
fn the_exit_status_and_the_json_tell_what_was_found() {
    let project = project();
    let run = |command: &[&str]| {
        let output = chaos(project.path(), "--json --only relabel --budget 1 --jobs 2", command)
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        (output.status.code(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let (status, report) = run(&[OPERATOR]);
    assert_eq!((status, &report["findings"], &report["runs"]), (Some(0), &json!([]), &json!(1)));

    let (status, report) = run(&[OPERATOR, "recreated"]);
    assert_eq!((status, &report["findings"][0]["kind"]), (Some(1), &json!("recreated")));
    assert_eq!(report["findings"][0]["step"], "1 create.yaml");
}

#[test]
fn a_command_that_dies_shows_its_output() {
    let project = project();
    let error =
        error_of(chaos(project.path(), "--jobs 1", &["sh", "-c", "echo in $PWD >&2; exit 3"]));
    assert!(error.contains(&format!("in {}", project.path().display())), "{error}");
    assert!(error.contains("status 3"), "{error}");
}

#[test]
fn a_bad_manifest_is_named_whoever_finds_it() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n";
    for (content, cause) in [
        ("kind: A\nspec:\n  a: b: c\n".to_owned(), "line 3"),
        ("replicas: 3\n".into(), "apiVersion"),
        ("apiVersion: a.example/v1\nkind: A\nmetadata: {name: a}\n".into(), "no such kind"),
        (format!("{secret}stringData: {{'no key': hunter2}}\n"), "422"),
    ] {
        let project = project();
        fs::write(project.path().join("steps/0-bad.yaml"), content).unwrap();
        let error = error_of(chaos(project.path(), "--jobs 1", &[OPERATOR]));
        assert!(error.contains("0-bad.yaml") && error.contains(cause), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

/// The processes that were started in this folder or name it.
fn processes_of(project: &Path) -> usize {
    let belongs = |process: &fs::DirEntry| {
        let command = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        command.contains(project.to_str().unwrap())
            || fs::read_link(process.path().join("cwd")).is_ok_and(|folder| folder == project)
    };
    fs::read_dir("/proc").unwrap().flatten().filter(belongs).count()
}

#[tokio::test]
async fn no_process_is_left_after_an_interrupt_or_a_kill() {
    for signal in ["-INT", "-KILL"] {
        let project = project();
        // The operator has a child of its own, and both ignore a polite request to end.
        let script = format!("trap '' INT TERM; sleep 600 & touch started; '{OPERATOR}'");
        let mut command = chaos(project.path(), "--jobs 2", &["sh", "-c", &script]);
        let mut becalm = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
        let has_started = async || Ok(project.path().join("started").exists().then_some(()));
        eventually("the operator runs", has_started).await.unwrap();
        assert!(processes_of(project.path()) > 5);

        let kill = format!("kill {signal} {}", becalm.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(becalm.wait().unwrap().code(), (signal == "-INT").then_some(2));
        let are_gone = async || Ok((processes_of(project.path()) == 0).then_some(()));
        eventually("all processes have ended", are_gone).await.unwrap();
    }
}

//! `becalm fights`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use becalm_fights::{AuditLog, Report, Watch};
use flate2::bufread::MultiGzDecoder;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::{signal::ctrl_c, time::sleep};

use super::progress;

/// No JSON begins with the first byte of a gzip file.
const GZIP: u8 = 0x1f;

/// Finds the objects that someone keeps rewriting, in a cluster or in its audit log. It only reads.
///
/// It exits with 0 if all is calm, 1 on a fight, and 2 if it could not look.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Look only at these kinds, as in deploy,cm. For an audit log, give their plurals
    #[arg(value_delimiter = ',')]
    kinds: Vec<String>,
    /// Look at this namespace [default: the context's, or all of an audit log]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look at all namespaces, and at cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// How long to watch, such as 60s or 5m [default: until Ctrl-C]
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// The cluster [default: KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig [default: its current one]
    #[arg(long)]
    context: Option<String>,
    /// Read this audit log and no cluster. It may be gzipped, and - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "duration")]
    audit_log: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn duration(text: &str) -> Result<Duration> {
    let duration = text.parse::<jiff::SignedDuration>().ok().filter(|it| it.is_positive());
    Ok(duration.context("give a time with its unit, such as 60s or 5m")?.unsigned_abs())
}

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode> {
    let report = match &arguments.audit_log {
        Some(path) => read_log(&arguments, path)?,
        None => watch(&arguments).await?,
    };
    let text = match arguments.json {
        true => serde_json::to_string_pretty(&report)? + "\n",
        false if report.fights().is_empty() => "No fights.\n".into(),
        false => report.to_string(),
    };
    match io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` may have seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        result => result.context("cannot print the report")?,
    }
    Ok(if report.fights().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn watch(arguments: &Arguments) -> Result<Report> {
    let config = config(arguments).await?;
    let namespace = arguments.namespace.clone().unwrap_or(config.default_namespace.clone());
    let mut watch = Watch::new(Client::try_from(config)?).kinds(&arguments.kinds);
    if !arguments.all_namespaces {
        watch = watch.namespace(&namespace);
    }
    let mut interrupted = std::pin::pin!(ctrl_c());
    let watching = tokio::select! {
        watching = watch.start() => watching?,
        Ok(()) = &mut interrupted => bail!("interrupted before the watches had started"),
    };
    let at_start = watching.report()?;
    at_start.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    let place = if arguments.all_namespaces { "all namespaces" } else { &namespace };
    eprintln!("Watching {} kinds in {place}. Ctrl-C gives the report.", watching.kinds());

    let counting = async {
        loop {
            let count = watching.report().map_or(0, |report| report.fights().len());
            progress::show(&format!("fights so far: {count}"));
            sleep(Duration::from_secs(2)).await;
        }
    };
    tokio::select! {
        () = sleep(arguments.duration.unwrap_or(Duration::MAX)) => {}
        Ok(()) = interrupted => {}
        _ = counting => {}
    }
    progress::show("");
    let report = watching.report()?;
    let news = report.warnings().iter().filter(|it| !at_start.warnings().contains(it));
    news.for_each(|warning| eprintln!("warning: {warning}"));
    Ok(report)
}

async fn config(Arguments { kubeconfig, context, .. }: &Arguments) -> Result<Config> {
    let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
    let Some(path) = kubeconfig else {
        return match context {
            Some(_) => Config::from_kubeconfig(&options).await.context("cannot use the kubeconfig"),
            None => Config::infer().await.context("cannot find a cluster"),
        };
    };
    let unusable = || format!("cannot use the kubeconfig {}", path.display());
    let kubeconfig = Kubeconfig::read_from(path).with_context(unusable)?;
    Config::from_custom_kubeconfig(kubeconfig, &options).await.with_context(unusable)
}

fn read_log(arguments: &Arguments, path: &Path) -> Result<Report> {
    let mut log = AuditLog::new().kinds(&arguments.kinds);
    if let Some(namespace) = arguments.namespace.as_ref().filter(|_| !arguments.all_namespaces) {
        log = log.namespace(namespace);
    }
    let result = open(path).and_then(|lines| log.read(lines));
    let report = log.report();
    report.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    match result.with_context(|| format!("cannot read {}", path.display())) {
        // A file that is cut short may show a fight, but cannot show that there is none.
        Err(error) if !report.fights().is_empty() => eprintln!("warning: {error:#}"),
        result => result?,
    }
    ensure!(
        log.events() > 0,
        "{} has no audit event of the chosen namespace and kinds; it must be JSON lines in UTF-8",
        path.display()
    );
    Ok(report)
}

fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let mut bytes: Box<dyn BufRead> = match path == Path::new("-") {
        true => Box::new(io::stdin().lock()),
        false => Box::new(BufReader::new(File::open(path)?)),
    };
    if bytes.fill_buf()?.first() == Some(&GZIP) {
        bytes = Box::new(BufReader::new(MultiGzDecoder::new(bytes)));
    }
    Ok(bytes)
}

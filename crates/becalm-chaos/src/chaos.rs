//! The entry point: the options of a search, and the two ways to start one.

use std::{fmt, process::Command, sync::Arc, time::Duration};

use kube::Client;

use crate::{
    Error, FindingKind, Report, Scenario, State,
    operator::{Operator, Task},
    report::Expected,
    search,
    settings::Settings,
};

/// A search for bugs in an operator.
///
/// ```no_run
/// use becalm_chaos::{Chaos, Scenario};
///
/// # async fn run_operator(_: kube::Client) {}
/// # #[tokio::main] async fn main() -> Result<(), becalm_chaos::Error> {
/// let scenario = Scenario::from_folder("tests/chaos")?;
/// Chaos::new(scenario).budget(20).run(run_operator).await?.assert_clean();
/// # Ok(()) }
/// ```
#[must_use]
pub struct Chaos {
    scenario: Scenario,
    settings: Settings,
}

impl Chaos {
    /// A whole search: every disturbance, in every step.
    pub fn new(scenario: Scenario) -> Self {
        Self { scenario, settings: Settings::default() }
    }

    /// Tries at most this many disturbances, spread over their sorts.
    pub fn budget(mut self, runs: usize) -> Self {
        self.settings.budget = runs;
        self
    }

    /// Chooses another sample within the [budget](Self::budget). The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Tries only the [run](crate::Finding::run) of this name, or those whose names go on from it
    /// with a slash: `kill`, or `kill/2` for the second step. `undisturbed` tries none.
    pub fn only(mut self, name: impl Into<String>) -> Self {
        self.settings.only = Some(name.into());
        self
    }

    /// How many runs go on at once, each with a control plane of its own. The default is 4. Ask for
    /// 1 if two copies of the operator would share a file or an outside service.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.settings.jobs = jobs.max(1);
        self
    }

    /// How long the operator may be silent and still put things right. The default is 30 seconds;
    /// after a failed write it gets two and a half times as long. Raise it above the operator's
    /// longest interval or retry. It is kept between a second and an hour.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience.clamp(Duration::from_secs(1), Duration::from_secs(3600));
        self
    }

    /// Gives the operator only the rights of this user, such as
    /// `system:serviceaccount:default:my-operator`. [Install](Scenario::install) its role. By
    /// default it may do anything.
    pub fn as_user(mut self, name: impl Into<String>) -> Self {
        self.settings.user = Some(name.into());
        self
    }

    /// Checks something of your own whenever a step has come to rest, in every run.
    ///
    /// ```
    /// use becalm_chaos::{Chaos, Scenario};
    /// use k8s_openapi::api::core::v1::Secret;
    ///
    /// let chaos = Chaos::new(Scenario::new()).invariant("one login at most", |state| {
    ///     match state.all::<Secret>().count() {
    ///         0 | 1 => Ok(()),
    ///         count => Err(format!("there are {count} Secrets")),
    ///     }
    /// });
    /// ```
    pub fn invariant(
        mut self,
        name: impl Into<String>,
        check: impl Fn(&State) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.settings.invariants.push((name.into(), Box::new(check)));
        self
    }

    /// Accepts the findings of this kind whose [object](crate::Finding::object) begins so. A whole
    /// search that no longer finds one is not clean, so the line goes when the bug does.
    ///
    /// ```
    /// use becalm_chaos::{Chaos, FindingKind, Scenario};
    ///
    /// let chaos = Chaos::new(Scenario::new()).expect(FindingKind::Diverged, "pods default/db-");
    /// ```
    pub fn expect(mut self, kind: FindingKind, object: impl Into<String>) -> Self {
        self.settings.expected.push(Expected { kind, object: object.into() });
        self
    }

    /// Leaves a field, and all below it, out of the comparison of states. This is for what rightly
    /// depends on history, such as a count of restarts. An empty field leaves the resource out.
    ///
    /// ```
    /// use becalm_chaos::{Chaos, Scenario};
    ///
    /// let chaos = Chaos::new(Scenario::new()).ignore("sites.example.com", "status.attempts");
    /// ```
    pub fn ignore(mut self, resource: impl Into<String>, field: impl Into<String>) -> Self {
        self.settings.ignored.push((resource.into(), field.into()));
        self
    }

    /// Calls `show` with a few words on what the search is doing, whenever that changes.
    pub fn on_progress(mut self, show: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.settings.on_progress = Box::new(show);
        self
    }

    /// Searches an operator that runs in this process. `operator` is called at each start, on a
    /// thread and a tokio runtime of its own, and should run for ever. A kill drops that runtime,
    /// so build all caches inside the closure. What it logs with `tracing` is its output.
    ///
    /// # Errors
    /// If the scenario is malformed or refused, the control plane does not start, or the operator
    /// keeps ending although nothing disturbs it.
    pub async fn run<F>(
        self,
        operator: impl Fn(Client) -> F + Send + Sync + 'static,
    ) -> Result<Report, Error>
    where
        F: Future<Output: fmt::Debug> + 'static,
    {
        let start = move |client: Client| -> Task {
            let running = operator(client);
            Box::pin(async move { format!("{:?}", running.await) })
        };
        search::run(self.scenario, &Operator::Closure(Arc::new(start)), &self.settings).await
    }

    /// Searches an operator in any language. The command's program, arguments, variables and folder
    /// are used, and `KUBECONFIG` is set. Its whole process group ends with each run, and with this
    /// process.
    ///
    /// ```no_run
    /// # async fn example(chaos: becalm_chaos::Chaos) -> Result<(), becalm_chaos::Error> {
    /// let mut command = std::process::Command::new("kopf");
    /// command.args(["run", "--all-namespaces", "operator.py"]);
    /// chaos.run_command(command).await?.assert_clean();
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub async fn run_command(self, command: Command) -> Result<Report, Error> {
        search::run(self.scenario, &Operator::Command(command), &self.settings).await
    }
}

impl fmt::Debug for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chaos").field("scenario", &self.scenario).finish_non_exhaustive()
    }
}

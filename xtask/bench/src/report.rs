//! The rows of figures, as Markdown tables or JSON.

use std::{fmt, time::Duration};

use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

pub(crate) struct Row {
    name: String,
    measured: String,
    figure: Option<(f64, Target)>,
}

impl Row {
    pub(crate) fn keyed(key: &str, figure: f64, target: Target, measured: String) -> Self {
        Self { name: key.into(), measured, figure: Some((figure, target)) }
    }

    /// A row without a target.
    pub(crate) fn other(name: impl Into<String>, measured: String) -> Self {
        Self { name: name.into(), measured, figure: None }
    }
}

#[derive(Default)]
pub(crate) struct Report(Vec<Row>);

impl Report {
    pub(crate) fn add(&mut self, row: Row) {
        self.0.push(row);
    }

    pub(crate) fn to_json(&self) -> Value {
        self.0.iter().filter_map(|row| Some((&row.name, row.figure?.0))).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {:24} | {:>6} | {:20} | Measured |", "Key", "Figure", "Target")?;
        writeln!(f, "|{:-<26}|{:->8}|{:-<22}|---|", "", ":", "")?;
        for Row { name, measured, figure } in &self.0 {
            let Some((figure, target)) = *figure else { continue };
            let verdict = |is_met: bool| if is_met { "met" } else { "MISSED" };
            let target = match target {
                Target::AtMost(most) => format!("at most {most}: {}", verdict(figure <= most)),
                Target::AtLeast(least) => format!("at least {least}: {}", verdict(figure >= least)),
                Target::None => String::new(),
            };
            writeln!(f, "| {name:24} | {:>6} | {target:20} | {measured} |", number(figure))?;
        }
        writeln!(f, "\n| {:42} | Measured |\n|{:-<44}|---|", "Also", "")?;
        let mut others = self.0.iter().filter(|row| row.figure.is_none());
        others.try_for_each(|row| writeln!(f, "| {:42} | {} |", row.name, row.measured))
    }
}

pub(crate) fn number(value: f64) -> String {
    let decimals = match value {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

pub(crate) fn time(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ 1.0.. => format!("{} s", number(seconds)),
        seconds @ 0.001.. => format!("{} ms", number(seconds * 1e3)),
        seconds => format!("{} µs", number(seconds * 1e6)),
    }
}

/// A ratio, and the two times that it is of.
pub(crate) fn ratio([over, under]: [Duration; 2]) -> (f64, String) {
    (over.div_duration_f64(under), format!("{} / {}", time(over), time(under)))
}

/// The median ratio of several runs, with the two times that it is of and the range of all.
pub(crate) fn median_ratio(mut runs: Vec<[Duration; 2]>) -> (f64, String) {
    runs.sort_by(|a, b| ratio(*a).0.total_cmp(&ratio(*b).0));
    let (_, times) = ratio(runs[runs.len() / 2]);
    let (figure, range) = spread(runs.into_iter().map(|run| ratio(run).0).collect());
    (figure, format!("{times}; {range}"))
}

/// The median of several runs, and their range.
pub(crate) fn spread(mut runs: Vec<f64>) -> (f64, String) {
    runs.sort_by(f64::total_cmp);
    let count = runs.len();
    let range = format!("{}–{} in {count} runs", number(runs[0]), number(runs[count - 1]));
    (runs[count / 2], range)
}

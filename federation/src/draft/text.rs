//! The words of a first job file.

use toml::Value;

use super::{Roles, Wishes};
use crate::job::{Epsilon, Kind, Reveal};
use crate::survey::FEW;

/// A longer list has a line for each item.
const LINE_CHARACTERS: usize = 80;

fn string(text: &str) -> String {
    Value::from(text).to_string()
}

fn key(name: &str) -> String {
    let is_bare = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
    if !name.is_empty() && name.chars().all(is_bare) { name.into() } else { string(name) }
}

fn list<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    let items: Vec<String> = texts.into_iter().map(|it| string(it)).collect();
    match items.join(", ") {
        line if line.len() <= LINE_CHARACTERS => format!("[{line}]"),
        _ => format!("[\n    {},\n]", items.join(",\n    ")),
    }
}

pub(super) fn write(wishes: &Wishes, kind: Kind, roles: &Roles) -> String {
    let data = (kind != Kind::Custom).then(|| data(wishes, roles));
    let parts =
        [Some(parties(wishes)), data, Some(model(wishes, kind, roles)), Some(privacy(wishes))];
    let sections = parts.into_iter().flatten().map(|lines| lines.join("\n"));
    sections.collect::<Vec<_>>().join("\n\n") + "\n"
}

fn parties(wishes: &Wishes) -> Vec<String> {
    let mut lines = vec![
        "# A job for Tacita. Every party holds this same file, so put no patient's value in it."
            .into(),
        format!("name = {}\n", string(&wishes.name)),
        "# Each party's key is the line in its .pub file. `tacita train` needs none.".into(),
        match &wishes.coordinator {
            Some(line) => format!("coordinator = {}", string(line)),
            None => "# coordinator = \"...\"".into(),
        },
        "\n[sites]".into(),
    ];
    lines.extend(
        wishes.sites.iter().map(|(name, line)| format!("{} = {}", key(name), string(line))),
    );
    lines.extend(wishes.sites.is_empty().then(|| "# north = \"...\"".into()));
    lines
}

fn data(wishes: &Wishes, roles: &Roles) -> Vec<String> {
    let mut lines = vec!["[data]".to_string()];
    for &(key, column) in &roles.outcomes {
        let meaning = match key {
            "label" => {
                "The column to predict, and all that it may hold. Of two classes, the second is the event."
            }
            "target" => "The number to predict.",
            "time" => "How long each patient was followed.",
            _ => "1 if the event ended that time, and 0 if it did not.",
        };
        lines.push(format!("# {meaning}\n{key} = {}", string(&column.name)));
        lines.extend((key == "label").then(|| format!("classes = {}", list(&roles.classes))));
    }
    lines.push(match roles.outcomes.is_empty() {
        true => "# The columns to describe.".into(),
        false => {
            "# What is known beforehand. Remove any column that follows from the outcome.".into()
        }
    });
    lines.push(format!("features = {}", list(roles.features.iter().map(|it| &it.name))));
    for (column, why) in &roles.left_out {
        lines.push(format!("# {} is left out: {why}.", tacita_data::escape::quoted(&column.name)));
    }

    lines.push(format!(
        "\n[data.categories]\n\
         # All that a column of texts or codes may hold; a regression compares each with the first.\n\
         # A value that under {FEW} patients of the sample have is not listed: check the codebook."
    ));
    lines.extend(
        roles.categories.iter().map(|it| format!("{} = {}", key(&it.name), list(it.categories()))),
    );
    lines.push(
        "\n[data.missing]\n\
         # Codes for \"not measured\", besides an empty cell, ? and NA. For example: weight = [0, 999]"
            .into(),
    );

    lines.push(
        "\n[data.ranges]\n\
         # The lowest and highest plausible values, from what is publicly known, never from the\n\
         # rows. An epsilon needs one for each column of numbers; otherwise they only catch slips."
            .into(),
    );
    let outcomes = roles.outcomes.iter().filter(|(key, _)| ["target", "time"].contains(key));
    let has_epsilon = matches!(wishes.epsilon, Some(Epsilon::Limit(_)));
    for column in roles.numbers.iter().chain(outcomes.map(|(_, column)| column)) {
        lines.push(match column.is_flag && has_epsilon {
            true => format!("{} = [0, 1]", key(&column.name)),
            false => format!("# {} = [LOWEST, HIGHEST]", key(&column.name)),
        });
    }
    lines
}

fn model(wishes: &Wishes, kind: Kind, roles: &Roles) -> Vec<String> {
    const RIDGE: &str = "# Draws the estimates towards 0, which helps with few rows or alike columns.\n# ridge = 1.0";
    let (meaning, keys) = match kind {
        Kind::Summary => ("Table 1: each column's counts, gaps, means and quantiles.", ""),
        Kind::Logistic => ("Logistic regression: odds ratios with their intervals.", RIDGE),
        Kind::Linear => ("Least squares: coefficients with their intervals.", RIDGE),
        Kind::Poisson => {
            ("Poisson regression of a count: rate ratios with their intervals.", RIDGE)
        }
        Kind::Cox => {
            ("Cox regression, stratified by site: hazard ratios with their intervals.", RIDGE)
        }
        Kind::Trees => (
            "Gradient-boosted trees. They take gaps as they are.",
            "# At most so many, so deep. By default the rows decide.\n# trees = 100\n# depth = 4",
        ),
        Kind::Network => (
            "A neural network.",
            "# Its hidden layers; the output layer is added.\nlayers = [\"dense 16\", \"relu\"]",
        ),
        Kind::Wisard => ("A WiSARD, which learns by counting, in one pass.", ""),
        Kind::Custom => (
            "Each site brings its own trainer, from Python.",
            "# The arrays that training starts from, as `numpy.savez` writes them.\nstart = \"start.npz\"",
        ),
    };
    let name = Value::try_from(kind).expect("a kind is a word");
    let mut lines = vec![format!("[model]\n# {meaning}\nkind = {name}")];
    lines.extend((!keys.is_empty()).then(|| keys.into()));
    if kind != Kind::Summary && roles.outcomes.iter().any(|(key, _)| *key == "label") {
        lines.push(
            "# What a client of the model learns: its \"label\", or also the \"scores\" (risks)."
                .into(),
        );
        lines.push(format!(
            "reveal = \"{}\"",
            if wishes.reveal == Reveal::Label { "label" } else { "scores" }
        ));
    }
    match kind {
        Kind::Summary => {}
        Kind::Custom => lines.push("\n[training]\nrounds = 10".into()),
        _ => lines.push(
            "# Also report all of Table 1.\n# summary = true\n\n\
             [training]\n# Cross-validates the model within the job.\n# folds = 5"
                .into(),
        ),
    }
    lines
}

fn privacy(wishes: &Wishes) -> Vec<String> {
    let choice = match wishes.epsilon {
        None => "# epsilon = 4.0\n# epsilon = \"none\"".into(),
        Some(Epsilon::Limit(epsilon)) => format!("epsilon = {epsilon:?}"),
        Some(Epsilon::Waived(_)) => "epsilon = \"none\"".into(),
    };
    vec![
        "[privacy]\n\
         # A federated job must choose. With a number, noise bounds what any sum says of one row; the\n\
         # smaller, the more noise. With \"none\", sums are exact, and can reveal rows."
            .into(),
        choice,
        "# With a number: roughly how many rows all sites hold together.\n# expected_rows = 1000".into(),
    ]
}

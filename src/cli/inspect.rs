//! `tacita inspect`

use std::path::PathBuf;

use comfy_table::{Table, presets};
use serde_json::{Value, json};
use tacita_data::{Column, Fit, Input, Preprocessing, Schema, escape, image_size};
use tacita_measure::query::summary::bytes_by_cause;
use tacita_measure::units::{bytes, seconds};
use tacita_plan::card::{
    Encoding, Evidence, Field, Head, Map, Placed, Range, Readout, Run, Shown, Spacing,
};
use tacita_plan::integer::{Plan, Shape, Stage};
use tacita_plan::wisard::{self, Levels};
use tacita_plan::{Card, Stored};
use tacita_protocol::link::Link;
use tacita_protocol::prediction::{Engine, Stock};

use super::cost::one_row;
use crate::store::Place;
use crate::{Result, output};

const ENGINES: [Engine; 2] = [Engine::Hybrid, Engine::Boolean];
const LINKS: [(&str, Link); 2] = [("lan", Link::LAN), ("wan", Link::WAN)];

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,
    /// Print the whole card and the costs as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result {
    let model = Place::open(&args.model)?.load(Stored::from_bytes)?;
    let card = model.card();
    if args.json {
        return output::print(to_json(card));
    }
    output::print(format_args!("version {}\ncard {}", card.version, card.hash()))?;
    match &model {
        Stored::Whole(_) => {}
        Stored::Front(front) => {
            output::print(format_args!("the front of {} shards", front.parts()))?
        }
        Stored::Shard(shard) => {
            output::print(format_args!("shard {} of {}", shard.part() + 1, shard.front().parts()))?
        }
    }
    if let Schema::Inputs(inputs) = &card.schema {
        output::print(describe_inputs(inputs))?;
    }
    describe_photos(&card.schema).into_iter().try_for_each(output::print)?;
    for head in &card.heads {
        output::print(describe_head(card, head))?;
    }
    output::print(format_args!("\n{}\n\n{}\n", inputs(card), stages(&card.plan)))?;
    output::print(describe_costs(&card.plan))?;
    output::print("A client sees this card (in full with --json), and no weight, bias or table.")
}

fn to_json(card: &Card) -> Value {
    let priced = |engine, link| {
        let query = one_row(&card.plan, engine, link);
        let cost = query.cost(Stock::default());
        let mut object = json!(cost);
        object["bytes"] = cost.bytes().into();
        object["schedule"] = query.schedule().kind().into();
        (object, query.seconds(link, Stock::default()))
    };
    let of_engine = |engine: Engine| (engine.to_string(), priced(engine, Link::WAN).0);
    let of_link = |(name, link): (&str, Link)| {
        let (mut object, seconds) = priced(Engine::Auto, link);
        object["seconds"] = seconds.into();
        (name.to_owned(), object)
    };
    let mut object = json!(card);
    object["version"] = card.version.to_string().into();
    object["hash"] = card.hash().to_string().into();
    object["cost"] = ENGINES.map(of_engine).into_iter().collect();
    object["expected"] = LINKS.map(of_link).into_iter().collect();
    object
}

/// What starts a line about `head`: its name, if there are several.
pub fn head_prefix(card: &Card, head: &Head) -> String {
    if card.heads.len() > 1 { format!("{}: ", escape::terminal(&head.name)) } else { String::new() }
}

pub fn describe_head(card: &Card, head: &Head) -> String {
    let what = match &head.readout {
        Readout::Labels(_) => "each label by itself".into(),
        Readout::Mask { shape, .. } => format!("a mask of shape {shape:?}"),
        Readout::Map(map) if head.has_values() => format!("probabilities of shape {:?}", map.shape),
        Readout::Map(map) => {
            format!("a mask of shape {:?}, with a class at each place", map.places())
        }
        Readout::Values { shape, .. } if !shape.is_empty() => format!("values of shape {shape:?}"),
        Readout::Value(_) | Readout::Values { .. } => "a value".into(),
        _ => "the label".to_owned(),
    };
    let beside = match (&head.readout, head.evidence()) {
        (Readout::Softmax(_) | Readout::Sigmoid(_) | Readout::Logit(_) | Readout::Shares(_), _)
        | (Readout::Map(Map { shown: Shown::Softmax(_), .. }), _)
        | (_, Some(Evidence::Sigmoid(_))) => " and probabilities",
        _ if head.has_scores() => " and scores",
        _ => "",
    };
    let mut text = format!("{}reveals {what}{beside}", head_prefix(card, head));
    if !head.classes.is_empty() {
        text += &format!("; classes: {}", escape::listed(&head.classes));
    }
    if let Some(threshold) = head.threshold {
        let which = if head.has_one_label() { "the second" } else { "each" };
        text += &format!("; {which} above a probability of {threshold}");
    }
    text
}

/// A line for each of several inputs.
pub fn describe_inputs(inputs: &[Input]) -> String {
    let line = |input: &Input| {
        let columns: Vec<_> = input.columns.iter().map(|name| escape::terminal(name)).collect();
        let taken = match describe_photos(&input.schema()) {
            Some(photos) if input.preprocessing.is_some() => format!("; or {photos}"),
            _ if columns.is_empty() => String::new(),
            _ => format!("; or the columns {}", columns.join(", ")),
        };
        format!("input {}: an array of shape {:?}{taken}", escape::quoted(&input.name), input.shape)
    };
    inputs.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// What becomes of a photo, if the model's input looks like one.
pub fn describe_photos(schema: &Schema) -> Option<String> {
    let shape = schema.shape()?;
    let [_, height, width] = image_size(shape)?;
    let Some(Preprocessing { fit, normalised }) = schema.preprocessing() else {
        let text = match schema {
            Schema::Array(_) => "photos: padded with their border's colour, and averaged; 0 to 255",
            // Two axes are as likely a sequence, or a matrix.
            _ if shape.len() == 2 => return None,
            _ => "photos: refused, since their preprocessing is not known",
        };
        return (shape.len() > 1).then(|| text.into());
    };
    let fit = match fit {
        Fit::SameAspect => "resized, if they have the same aspect,".into(),
        Fit::Crop { shorter: Some(side) } => {
            format!("resized to {side} on the shorter side, and cropped")
        }
        Fit::Crop { shorter: None } => "resized and cropped".into(),
        Fit::Pad => "resized and padded with black".into(),
        Fit::Stretch => "stretched".to_owned(),
    };
    let (means, deviations): (Vec<_>, Vec<_>) =
        normalised.iter().map(|it| (it.mean, it.deviation)).unzip();
    let values = match means.len() {
        0 => "0 to 255".into(),
        _ => format!("0 to 1, less {means:?}, divided by {deviations:?}"),
    };
    Some(format!("photos: {fit} to {width} by {height}; {values}"))
}

/// A line for each one-way engine, and what the default one would do on a LAN and on a WAN.
pub fn describe_costs(plan: &Plan) -> String {
    let line = |engine| {
        let cost = one_row(plan, engine, Link::WAN).cost(Stock::default());
        format!(
            "cost of a query, {engine} engine: {}, {} AND gates, {} OTs, {} round trip{}",
            indicatif::DecimalBytes(cost.bytes()),
            indicatif::HumanCount(cost.and_gates + cost.half_gates),
            indicatif::HumanCount(cost.ots),
            cost.round_trips,
            if cost.round_trips == 1 { "" } else { "s" }
        )
    };
    let expected = |(name, link): (&str, Link)| {
        let query = one_row(plan, Engine::Auto, link);
        let cost = query.cost(Stock::default());
        format!(
            "expected on a {} ({} Mbit/s, {} ms): {} and {}, by {}\n  {}",
            name.to_uppercase(),
            link.bits_per_second / 1e6,
            link.round_trip_seconds * 1e3,
            seconds(query.seconds(link, Stock::default())),
            bytes(cost.bytes()),
            query.schedule().kind(),
            bytes_by_cause(&cost)
        )
    };
    [ENGINES.map(line), LINKS.map(expected)].concat().join("\n")
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    Table::new().load_style(presets::NOTHING).set_header(header).add_rows(rows).trim_fmt()
}

/// The rows of [`inputs`] for a pipeline.
fn field_rows<'a>(card: &'a Card, fields: &'a [Field]) -> impl Iterator<Item = Vec<String>> {
    let row = |(number, Placed { field, places, takes_others }): (usize, Placed)| {
        let column = card.schema.columns().get(number);
        let name = column.map(|it| escape::terminal(&it.name).into());
        let accepted = match &field.spacing {
            Spacing::Exact(range) if *range == Range::FINITE => "any number".into(),
            Spacing::Even(range) | Spacing::Exact(range) => {
                format!("{} to {}", range.low, range.high)
            }
            Spacing::Listed(numbers) => escape::listed(numbers.iter().map(f32::to_string)),
            Spacing::Categories => {
                let others = if takes_others { ", or any other text" } else { "" };
                escape::listed(column.into_iter().flat_map(|it| &it.categories)) + others
            }
        };
        let if_missing = match field.gap_mark {
            _ if !field.takes_gaps => "refused".into(),
            Some(mark) => format!("sent as missing, as is {mark}"),
            None => "sent as missing".into(),
        };
        vec![name.unwrap_or_else(|| card.schema.value_name(places.start)), accepted, if_missing]
    };
    Field::place(fields, &card.schema).into_iter().enumerate().map(row)
}

fn inputs(card: &Card) -> String {
    const HEADER: [&str; 3] = ["input", "accepted", "if missing"];
    let runs: Vec<_> = match &card.encoding {
        Encoding::Runs(runs) => Run::of_each(runs).collect(),
        Encoding::Fields(fields) => return table(&HEADER, field_rows(card, fields)),
        _ => Vec::new(),
    };
    let accepted = |place: usize| {
        let (range, thresholds) = match &card.encoding {
            Encoding::Uniform(ranges) => (ranges[place % ranges.len()], String::new()),
            Encoding::Runs(_) => match runs[place].vocabulary {
                Some(size) => return format!("codes, 0 to {}", size.saturating_sub(1)),
                None => (runs[place].range, String::new()),
            },
            Encoding::Fields(_) => unreachable!("they have rows of their own"),
            Encoding::Levels(levels) => {
                let Levels { range, thresholds } = &levels[place % levels.len()];
                (*range, format!(", in {} levels", thresholds.len() + 1))
            }
        };
        format!("{} to {}{thresholds}", range.low, range.high)
    };
    let fill_in = |place: usize| card.fill_ins.get(place).copied().flatten();
    let row = |name: String, place: usize| {
        vec![name, accepted(place), fill_in(place).map_or("refused".into(), |it| it.to_string())]
    };
    let mut rows = Vec::new();
    let mut place = 0;
    for column in card.schema.columns() {
        let name = escape::terminal(&column.name).into();
        rows.push(if column.categories.is_empty() {
            row(name, place)
        } else {
            let shares: Option<Vec<_>> = (place..place + column.width()).map(fill_in).collect();
            let if_missing =
                shares.map_or("refused".into(), |it| describe_shares(card, column, &it));
            vec![name, escape::listed(&column.categories), if_missing]
        });
        place += column.width();
    }
    let whole = card
        .schema
        .shape()
        .map(|shape| (format!("an array of shape {shape:?}"), 0..card.schema.width()));
    let several = Input::with_places(card.schema.inputs());
    for (name, places) in
        several.map(|(it, places)| (escape::terminal(&it.name).into(), places)).chain(whole)
    {
        let first = row(name, places.start);
        let each: Vec<_> = places.map(|place| row(card.schema.value_name(place), place)).collect();
        rows.extend(if each.iter().all(|row| row[1..] == first[1..]) { vec![first] } else { each });
    }
    table(&HEADER, rows.into_iter())
}

/// A network fills in a missing category with a share of each, and a WiSARD with one of them.
fn describe_shares(card: &Card, column: &Column, shares: &[f32]) -> String {
    if let Encoding::Levels(_) = card.encoding {
        return escape::quoted(&column.categories[wisard::category(shares.iter().copied())]);
    }
    let named = column.categories.iter().map(|category| escape::quoted(category)).zip(shares);
    match &named.filter(|(_, share)| **share != 0.0).collect::<Vec<_>>()[..] {
        [] => "none of them".into(),
        [(category, 1.0)] => category.clone(),
        mixed => {
            let part = |(category, share): &(_, &f32)| format!("{:.0}% {category}", 100.0 * *share);
            mixed.iter().map(part).collect::<Vec<_>>().join(", ")
        }
    }
}

fn stages(plan: &Plan) -> String {
    let descriptions = ["input".into()].into_iter().chain(plan.stages.iter().map(Stage::to_string));
    let row = |(id, (shape, description)): (usize, (Shape, String))| {
        vec![format!("#{id}"), shape.to_string(), shape.bits.to_string(), description]
    };
    let rows = plan.shapes().into_iter().zip(descriptions).enumerate().map(row);
    table(&["tensor", "values", "bits", "from"], rows)
}

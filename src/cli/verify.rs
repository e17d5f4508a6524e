//! `tacita verify`

use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;
use std::iter;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Deserialize;
use tacita_data::escape::quoted;

use super::cells::columns;
use super::predict::table::{Cell, Table};
use super::receipts::{Heading, Line, Terms};
use crate::keys::{self, PublicKey};
use crate::output::{Destination, note};
use crate::{Error, Result};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").required(true).multiple(true).args(["key", "server_key"]))]
pub struct Args {
    /// What `predict --receipts` wrote
    receipts: PathBuf,
    /// The server's secret key; may be repeated, for replicas
    #[arg(long)]
    key: Vec<PathBuf>,
    /// A file with the server's public key, which does as well
    #[arg(long, value_name = "PUB")]
    server_key: Option<PathBuf>,
}

pub fn run(args: Args) -> Result {
    let mut servers = args.server_key.map_or(Ok(Vec::new()), keys::read_public)?;
    for key in &args.key {
        servers.push(keys::read_identity(key)?.public());
    }
    let (terms, lines) = read(&args.receipts, servers)?;
    let times = check(&terms, &lines).map_err(|cause| Error::in_file(&args.receipts, cause))?;
    let (Some(&first), Some(&last)) = (times.iter().min(), times.iter().max()) else {
        return Err(Error::in_file(&args.receipts, "it holds no receipt"));
    };

    let columns = columns(&terms.card, terms.has_share);
    let (mut table, width) = (Table::text(b',', Destination::default()), columns.len());
    table.push(iter::once("row".into()).chain(columns).map(Cell::text))?;
    for Line { row, mut answer, .. } in lines {
        answer.resize(width, String::new());
        table.push(iter::once(row).chain(answer).map(Cell::text))?;
    }
    table.finish()?;
    let [first, last] = [first, last].map(humantime::format_rfc3339_seconds);
    note(format_args!(
        "{} receipts hold\nclient {}\nversion {}\ncard {}\nfrom {first} to {last}",
        times.len(),
        terms.subject.client,
        terms.card.version,
        terms.subject.card
    ));
    Ok(())
}

fn read(path: &Path, servers: Vec<PublicKey>) -> Result<(Terms, Vec<Line>)> {
    let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    let unreadable = |cause| Error::in_file(path, format!("not a file of receipts: {cause}"));
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(file));
    let heading = Heading::deserialize(&mut json).map_err(unreadable)?;
    let terms =
        Terms::from_heading(heading, servers).map_err(|cause| Error::in_file(path, cause))?;
    Ok((terms, json.into_iter().collect::<Result<_, _>>().map_err(unreadable)?))
}

/// The time of each receipt, if all hold.
fn check(terms: &Terms, lines: &[Line]) -> Result<Vec<SystemTime>, String> {
    let (mut times, mut seen) = (Vec::new(), HashSet::new());
    for line in lines.iter().filter(|&line| *line != Line::unanswered(line.row.clone())) {
        let refuse = |why| format!("the receipt of row {} is refused: {why}", quoted(&line.row));
        let receipt = line.receipt().ok_or_else(|| refuse("its proof is missing or damaged"))?;
        let (proven, time) = terms.line(line.row.clone(), &receipt).ok_or_else(|| {
            refuse("this server did not give that answer to that client under that card")
        })?;
        if proven != *line {
            return Err(refuse("its proof is for another answer or time"));
        }
        if !seen.insert(receipt.signature().map(|it| it.to_bytes())) {
            return Err(refuse("it is a copy of an earlier one"));
        }
        times.push(time);
    }
    Ok(times)
}

//! `tacita bench --aggregation`

use tacita_measure::aggregation::{self, Measurement};

use crate::{Error, Result, output};

pub fn run(sites: usize, parameters: usize, json: bool) -> Result {
    crate::cli::signals::leave_no_scratch()?;
    let measured = aggregation::measure(sites, parameters).map_err(|error| match error {
        aggregation::Error::Size => Error::input(error),
        _ => Error::failure(error),
    })?;
    if json {
        return super::print_json(&measured);
    }
    let Measurement { rounds, upload_bytes_per_site: upload, max_error, .. } = measured;
    output::print(format_args!(
        "A secure, verified round with {sites} sites and {parameters} parameters, over QUIC on loopback\n\
         time      {:.1} ms (median of {rounds}; slowest {:.1} ms)\n\
         upload    {upload} bytes a site ({:.3} a parameter)\n\
         download  {} bytes a site\n\
         error     {max_error:.1e} of the largest value",
        1e3 * measured.seconds_per_round,
        1e3 * measured.slowest_round_seconds,
        upload as f64 / parameters as f64,
        measured.download_bytes_per_site,
    ))
}

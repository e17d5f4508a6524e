//! The processes that play a party, so that each has its own memory.

use std::io;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// A program that, run with `arguments` and a role, passes that role to [`play`](crate::play).
#[derive(Clone, Debug)]
pub struct Launcher {
    /// Usually this very one.
    pub program: PathBuf,
    /// Those that come before the role.
    pub arguments: &'static [&'static str],
}

impl Launcher {
    /// Starts the other party of the [`primitives`](crate::primitives) that take two.
    pub fn primitives_peer(&self) -> Command {
        self.command("primitives")
    }

    pub(crate) fn query_party(&self) -> Command {
        self.command("query")
    }

    fn command(&self, role: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(self.arguments).arg(role);
        command
    }
}

/// Ends when dropped.
pub(crate) struct Process(Child);

impl Process {
    pub fn start(mut command: Command) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok((Self(child), input, output))
    }

    /// The most that has been resident so far, where the system says: on Linux.
    pub fn peak_memory_bytes(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.strip_suffix("kB")?.trim().parse::<u64>().ok()? * 1024)
    }

    /// Of all its threads so far, in hundredths of a second, where the system says: on Linux.
    pub fn processor_seconds(&self) -> Option<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0.id())).ok()?;
        // After the program's name come the state and ten more fields: see proc_pid_stat(5).
        let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| Some(ticks.parse::<f64>().ok()? / 100.0)).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

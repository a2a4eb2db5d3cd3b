//! The machine's settings, and the threads that they ask for.

use anyhow::{Context, Result};
use clap::{ArgMatches, Args, Command, FromArgMatches};

use crate::cluster::World;
use crate::config::{Config, Overlay};

/// Only the settings under the heading "Machine".
pub struct MachineSettings(pub Config);

fn machine_flags() -> Vec<clap::Arg> {
    let all = Overlay::augment_args(Command::new("settings"));
    all.get_arguments().filter(|flag| flag.get_help_heading() == Some("Machine")).cloned().collect()
}

impl Args for MachineSettings {
    fn augment_args(command: Command) -> Command {
        command.args(machine_flags())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for MachineSettings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = MachineSettings(Config::default());
        settings.update_from_arg_matches(matches).map(|()| settings)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        let mut overlay = Overlay::default();
        for flag in machine_flags() {
            for value in matches.get_raw(flag.get_id().as_str()).into_iter().flatten() {
                let set =
                    overlay.set(flag.get_long().unwrap_or_default(), &value.to_string_lossy());
                set.map_err(|error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error))?;
            }
        }
        overlay.apply(&mut self.0);
        Ok(())
    }
}

/// Starts the threads, of which this is the first. It must precede all parallel work.
pub fn start_threads(config: &Config) -> Result<()> {
    start_threads_among(World::ALONE, config)
}

pub fn start_threads_among(world: World, config: &Config) -> Result<()> {
    let threads = match config.threads {
        0 if world.ranks_on_cores > 1 => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            (cores / world.ranks_on_cores).max(1)
        }
        threads => threads.into(),
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).use_current_thread();
    pool.build_global().context("cannot start the threads; lower --threads")
}

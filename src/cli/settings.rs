//! The flags that several commands share: a run's settings, or only the machine's.

use std::path::PathBuf;

use crate::cluster::World;
use crate::config::{Config, Overlay};
use crate::machine::{Machine, Placement};
use crate::train::over_initial_architecture;
use anyhow::{Context, Result};
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::remark;

#[derive(Args)]
pub struct Settings {
    /// Read settings from this file, with keys spelt like the flags; flags win over it
    #[arg(long, value_name = "FILE.toml", help_heading = "Settings")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub flags: Overlay,
}

impl Settings {
    pub fn resolve(&self) -> Result<Config> {
        over_initial_architecture(|defaults| {
            self.flags.resolve_over(defaults, self.config.as_deref())
        })
    }
}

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

fn start_threads_among(world: World, config: &Config) -> Result<()> {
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

/// Starts the threads, chooses the device, and says which and why.
pub fn start_machine(config: &Config) -> Result<Machine> {
    start_machine_among(World::ALONE, config)
}

pub fn start_machine_among(world: World, config: &Config) -> Result<Machine> {
    start_threads_among(world, config)?;
    let machine = Machine::choose_among(world, config)?;
    remark(&machine.explanation);
    Ok(machine)
}

/// Says where the large arrays live, unless that is the CPU's memory as usual.
pub fn announce_placement(placement: Placement, machine: &Machine) {
    if machine.gpu().is_some() || placement != Placement::resident(placement.chunk_rows) {
        remark(placement.describe(machine));
    }
}

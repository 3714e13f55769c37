//! `logweir agent` and `logweir convert`, which take the command line of `flume-ng agent`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use logweir::flume::{Launch, Translation, translate};
use logweir::sinks::BoxError;
use logweir::{Config, Error};

use crate::{Outcome, print};

/// The flags that affect the translation.
#[derive(Args)]
pub struct LaunchFlags {
    /// The agent's name in the file [default: the only agent]
    #[arg(short, long)]
    name: Option<String>,
    /// Flume's configuration folder, which may hold Hadoop's core-site.xml
    #[arg(short, long, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// Further folders that may hold it, separated by colons
    #[arg(short = 'C', long, value_name = "DIRS")]
    classpath: Vec<OsString>,
    /// A Java system property, such as -Duser.timezone=UTC
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    properties: Vec<String>,
    /// Where the logs go [default: beside a file channel's folder, or under ~/.flume/logweir]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct ConvertArguments {
    /// Flume's properties. Later files override earlier ones
    #[arg(value_name = "FILE", required_unless_present = "conf_file")]
    files: Vec<PathBuf>,
    #[arg(short = 'f', long, hide = true)]
    conf_file: Vec<PathBuf>,
    #[command(flatten)]
    flags: LaunchFlags,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct AgentArguments {
    /// Flume's properties. May be repeated, and later files override earlier ones
    #[arg(short = 'f', long, value_name = "FILE")]
    #[arg(required_unless_present_any = ["conf_uri", "zookeeper", "conf_provider"])]
    conf_file: Vec<PathBuf>,
    /// The same, as a file: URI
    #[arg(short = 'u', long, value_name = "URI")]
    conf_uri: Vec<String>,
    #[command(flatten)]
    flags: LaunchFlags,
    /// Print the translation instead of running it
    #[arg(short, long)]
    dryrun: bool,
    #[arg(long, hide = true)]
    no_reload_conf: bool,
    #[arg(short = 'i', long, hide = true)]
    poll_interval: Option<u64>,
    #[arg(short, long = "zkConnString", hide = true)]
    zookeeper: Option<String>,
    #[arg(long, hide = true)]
    conf_provider: Option<String>,
    /// What only a JVM or a remote configuration needs. `-X`, `-j` and `-a` also take `-Xmx1g`,
    /// `-javaagent:...` and `-agentlib:...`.
    #[arg(short = 'X', short_aliases = ['j', 'a', 'b', 'p'], long = "plugins-path", hide = true)]
    #[arg(aliases = ["auth-provider", "backup-directory", "zkBasePath", "conf-user", "conf-password"])]
    ignored: Vec<OsString>,
}

/// Flume also takes its long flags with one dash, as in `-name a1`.
pub fn with_two_dashes(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<_> = arguments.collect();
    if arguments.get(1).is_some_and(|command| command == "agent") {
        let long = ["-name", "-conf", "-conf-file", "-conf-uri", "-no-reload-conf", "-classpath"];
        for argument in arguments.iter_mut().filter(|it| long.iter().any(|long| *it == long)) {
            *argument = OsString::from_iter(["-".into(), argument.clone()]);
        }
    }
    arguments
}

impl LaunchFlags {
    /// Translates `file` without warnings. `None` unless its suffix or `--name` marks it as Flume's.
    pub fn config_if_flume(&self, file: &Path) -> Result<Option<Config>, BoxError> {
        let has_suffix = file.extension().is_some_and(|it| it == "conf" || it == "properties");
        if self.name.is_none() && !has_suffix {
            return Ok(None);
        }
        Ok(Some(self.translate(&[file.into()], |_| {})?.config()?))
    }

    fn launch(&self) -> Result<Launch, BoxError> {
        let mut launch = Launch::new(std::env::current_dir()?);
        launch.name.clone_from(&self.name);
        launch.data_dir.clone_from(&self.data_dir);

        // In the order of Flume's class path.
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        launch.hadoop_dirs.extend(self.conf.clone());
        let classpaths = self.classpath.iter().cloned().chain(variable("FLUME_CLASSPATH"));
        for dirs in classpaths {
            launch.hadoop_dirs.extend(std::env::split_paths(&dirs));
        }
        let hadoop = logweir::sinks::internal::HadoopSite::default_dir();
        launch.hadoop_dirs.push(hadoop.unwrap_or("/etc/hadoop/conf".into()));

        let of_jvm = [
            ("user.home", std::env::home_dir().map(OsString::from)),
            ("user.dir", Some(launch.working_dir.clone().into())),
            ("user.name", variable("USER").or(variable("LOGNAME"))),
            ("HADOOP_USER_NAME", variable("HADOOP_USER_NAME")),
        ];
        let text = |(name, value): (&str, Option<OsString>)| {
            Some((name.into(), value?.into_string().ok()?))
        };
        launch.system_properties.extend(of_jvm.into_iter().filter_map(text));
        let given = self.properties.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        launch.system_properties.extend(given.map(|(name, value)| (name.into(), value.into())));
        Ok(launch)
    }

    /// Hands each warning to `warn`, even if there are errors too.
    fn translate(&self, files: &[PathBuf], warn: fn(&str)) -> Result<Translation, BoxError> {
        let read = |file| match std::fs::read(file) {
            Ok(bytes) => Ok((file, bytes)),
            Err(cause) => Err(Error::Io { action: "read", path: PathBuf::clone(file), cause }),
        };
        let files = files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let script = self.conf.as_ref().map(|dir| dir.join("flume-env.sh"));
        if let Some(script) = script.filter(|script| script.exists()) {
            warn(&format!(
                "{} is not run; export its variables yourself, and pass the -D flags of its JAVA_OPTS",
                script.display()
            ));
        }
        let outcome = translate(&files, &self.launch()?);
        let warnings = outcome.as_ref().map_or_else(|it| &it.warnings, |it| &it.warnings);
        for warning in warnings {
            warn(&warning.to_string());
        }
        outcome.map_err(|error| {
            Vec::from_iter(error.errors.iter().map(ToString::to_string)).join("\nlogweir: ").into()
        })
    }

    fn print_translation(&self, files: &[PathBuf]) -> Outcome {
        let warn = |warning: &str| drop(writeln!(std::io::stderr(), "logweir: warning: {warning}"));
        print(self.translate(files, warn)?.toml)
    }
}

impl AgentArguments {
    fn files(&self) -> Result<Vec<PathBuf>, BoxError> {
        let remote = "only a local file can hold the configuration; save it, and give it with -f";
        if self.zookeeper.is_some() || self.conf_provider.is_some() {
            return Err(remote.into());
        }
        let local = |uri: &String| match uri.strip_prefix("file:") {
            Some(path) => Ok(path.strip_prefix("//").unwrap_or(path).into()),
            None if uri.contains(':') => Err(remote.into()),
            None => Ok(uri.into()),
        };
        self.conf_uri.iter().map(local).chain(self.conf_file.iter().cloned().map(Ok)).collect()
    }

    fn load(&self) -> Result<Config, BoxError> {
        let warn = |warning: &str| tracing::warn!("{warning}");
        let translation = self.flags.translate(&self.files()?, warn)?;
        if !translation.unneeded.is_empty() {
            tracing::info!("these keys are not needed here: {}", translation.unneeded.join(", "));
        }
        let config = translation.config()?;
        tracing::info!("the logs are in {}", config.data_dir().display());
        Ok(config)
    }
}

pub fn convert(arguments: ConvertArguments) -> Outcome {
    arguments.flags.print_translation(&[arguments.files, arguments.conf_file].concat())
}

pub fn agent(arguments: AgentArguments) -> Outcome {
    if arguments.dryrun {
        return arguments.flags.print_translation(&arguments.files()?);
    }
    crate::run::run(|| arguments.load())
}

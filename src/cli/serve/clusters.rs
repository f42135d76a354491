//! The flags that say which clusters `serve` shows, what each is called, and where its record is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::cli::input::Input;
use crate::cli::server::Clusters;
use crate::engine::model::Text;
use crate::engine::settings::Settings;
use crate::notify::Links;
use crate::service::{Options, Source};
use crate::source::live::Connection;
use crate::store::{self, Location};

/// For a cluster that has no context and was given no name.
const UNNAMED: &str = "default";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub input: Input,
    /// Watch every context of the kubeconfig, as a fleet
    #[arg(long, conflicts_with = "context")]
    all_contexts: bool,
    /// What to call the cluster in a fleet, in metrics and in notifications [default: its context]
    #[arg(long, value_name = "NAME", value_parser = name)]
    cluster_name: Option<Text>,
    /// The history database: a file, for several clusters a folder, or postgres://… [default: in your data folder; none with --from]
    #[arg(long, value_name = "FILE|FOLDER|URL")]
    db: Option<PathBuf>,
    /// Serve the database as it stands, such as a backup or a fleet's: contact no cluster, and write nothing
    #[arg(long, requires = "db", conflicts_with_all = ["from", "config", "audit_log", "tls", "all_contexts"])]
    no_watch: bool,
    /// The key that signs checkpoints and, with PostgreSQL, encrypts session cookies; made if it is not there [default: beside the database]
    #[arg(long, value_name = "FILE")]
    pub signing_key: Option<PathBuf>,
    /// Name who made each change, from the API server's audit log, or from a folder of exports of it
    #[arg(long, value_name = "PATH")]
    audit_log: Option<PathBuf>,
}

fn name(text: &str) -> Result<Text, &'static str> {
    let is_fit = !text.trim_matches(['.', ' ']).is_empty() && text.len() <= 200 && !text.contains(char::is_control);
    is_fit.then(|| text.into()).ok_or("give a name of 1 to 200 printable characters, such as prod-eu")
}

impl Args {
    pub fn database(&self) -> Result<Option<Location>> {
        self.db.as_deref().map(Location::parse).transpose().context("--db")
    }

    pub async fn choose(&self, db: Option<Location>, settings: &Arc<Settings>, links: &Links) -> Result<Clusters> {
        // The log itself may be still to come.
        let folder = self.audit_log.as_deref().and_then(Path::parent).filter(|folder| *folder != Path::new(""));
        if let Some(folder) = folder.filter(|folder| !folder.is_dir()) {
            bail!("--audit-log: there is no folder {}", folder.display());
        }
        let options = |source, name: Option<&Text>, database| Options {
            source,
            name: name.cloned(),
            settings: settings.clone(),
            settings_file: self.input.config.clone(),
            database,
            signing_key: self.signing_key.clone(),
            audit_log: self.audit_log.clone(),
            links: name.map_or_else(|| links.clone(), |name| links.for_cluster(name)),
        };
        let name = self.cluster_name.as_ref();
        let is_shared = matches!(db, Some(Location::Postgres(_)));
        let one = |usual: Option<&str>, source| {
            let shown = name.cloned().unwrap_or(usual.unwrap_or(UNNAMED).into());
            let options = options(source, if is_shared { Some(&shown) } else { name }, db.clone());
            Ok(Clusters::One(shown, options.into()))
        };
        if let Some(database) = db.as_ref().filter(|_| self.no_watch) {
            let Location::File(database) = database else { return Ok(Clusters::Several(Vec::new())) };
            if !database.is_dir() {
                return one(None, Source::Copy(database.clone()));
            }
            let copy = |(name, file)| (Text::clone(&name), Ok(options(Source::Copy(file), Some(&name), None)));
            return Ok(Clusters::Several(store::files_in(database)?.into_iter().map(copy).collect()));
        }
        let Some(contexts) = self.input.fleet(self.all_contexts)? else {
            if !self.input.from.is_empty() {
                return one(
                    None,
                    Source::Files { paths: self.input.from.clone(), assume_complete: self.input.assume_complete },
                );
            }
            let connection = Box::new(self.input.connection().await?);
            let own = connection.context().map(str::to_owned);
            // Where there are other clusters, a pasted command must not hit whichever is current.
            let usual = own.clone().or(name.map(Text::to_string)).filter(|_| name.is_some() || is_shared);
            let context = self.input.context.first().cloned().or(usual);
            return one(own.as_deref(), Source::Live { connection, context });
        };
        ensure!(name.is_none(), "--cluster-name names one cluster; several are named by their contexts");
        ensure!(self.audit_log.is_none(), "--audit-log is one cluster's, so it cannot go with several contexts");
        if let Some(file) = self.db.as_ref().filter(|path| path.is_file()) {
            bail!("--db: {} is a file, and several clusters need a folder, with a file for each", file.display());
        }
        let servers: Vec<String> = contexts.iter().filter_map(|(_, it)| Some(it.as_ref().ok()?.server())).collect();
        let live = |context: String, connection: Connection| {
            let (name, server) = (Text::from(&*context), connection.server());
            let is_alone = servers.iter().filter(|other| **other == server).count() == 1;
            let database = match &db {
                Some(Location::File(folder)) => Location::File(store::file_in(folder, &name)),
                Some(shared) => shared.clone(),
                None if is_alone => Location::File(store::default_path(&server)?),
                // Behind one proxy's address there may be one cluster, or many.
                None => Location::File(store::default_path(&format!("{server}/{name}"))?),
            };
            let source = Source::Live { connection: connection.into(), context: Some(context) };
            Ok(options(source, Some(&name), Some(database)))
        };
        let named =
            |(context, found): (String, Result<_>)| (Text::from(&*context), found.and_then(|it| live(context, it)));
        Ok(Clusters::Several(contexts.into_iter().map(named).collect()))
    }

    /// The only cluster that is shown people's tokens.
    pub async fn home(&self, chosen: &Clusters) -> Result<Connection> {
        let first = match chosen {
            Clusters::One(_, options) => Some(&**options),
            Clusters::Several(all) => {
                all.first().map(|(_, it)| it.as_ref().map_err(|why| anyhow!("{why:#}"))).transpose()?
            }
        };
        match first.map(|options| &options.source) {
            Some(Source::Live { connection, .. }) => Ok((**connection).clone()),
            _ => {
                Connection::find(self.input.kubeconfig.as_deref(), self.input.context.first().map(String::as_str)).await
            }
        }
    }
}

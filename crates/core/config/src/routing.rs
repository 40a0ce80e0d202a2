//! Chooses a job's pool.

use tfleet_types::{Job, Problem, Tags, TeamName, describe_tags};

use crate::{Config, Pool, Repository, RoleBinding};

/// The pool for a root in `repository`: the role binding's pool, or else the pool that the
/// repository's tags choose.
pub fn route_bound<'a>(
    config: &'a Config,
    repository: &Repository,
    binding: Option<&RoleBinding>,
) -> Result<&'a Pool, Problem> {
    let team = &repository.team;
    let Some(name) = binding.and_then(|binding| binding.pool.as_ref()) else {
        return route(&config.pools, team, &repository.tags);
    };
    let pool = config.pool(name).filter(|pool| pool.is_open_to(team));
    pool.ok_or_else(|| Problem::invalid(format!("team `{team}` has no pool `{name}`")))
}

/// The pools that `job` can still fall back to, in order. The apply of a saved plan has none,
/// because it needs the paths and the architecture that the plan was made on.
pub fn fallbacks_of<'a>(job: &Job, config: &'a Config) -> Vec<&'a Pool> {
    let first = config.pool(job.first_pool.as_ref().unwrap_or(&job.pool));
    let Some(first) = first.filter(|_| job.source_plan().is_none()) else { return Vec::new() };
    let later = [&first.name].into_iter().chain(&first.fallback).skip_while(|&it| *it != job.pool);
    later
        .skip(1)
        .filter_map(|name| config.pool(name))
        .filter(|it| it.is_open_to(&job.team) && it.check_shape(&job.spec.shape).is_ok())
        .collect()
}

/// The first pool that may run a job of `team` with `tags`.
pub fn route<'a>(pools: &'a [Pool], team: &TeamName, tags: &Tags) -> Result<&'a Pool, Problem> {
    let open = || pools.iter().filter(|pool| pool.is_open_to(team) && !pool.reserved);
    let fits = |pool: &&Pool| {
        if tags.is_empty() {
            pool.tags.is_empty() || pool.default
        } else {
            tags.iter().all(|(key, value)| pool.tags.get(key) == Some(value))
        }
    };
    open().find(fits).ok_or_else(|| {
        let message = if tags.is_empty() {
            "no pool takes jobs without tags".to_owned()
        } else {
            format!("no pool has the tags {}", describe_tags(tags))
        };
        let tagged: Vec<_> = open()
            .filter(|pool| !pool.tags.is_empty())
            .map(|pool| format!("`{}` ({})", pool.name, describe_tags(&pool.tags)))
            .collect();
        Problem::invalid(message).hint(if tagged.is_empty() {
            "pools and their tags are set in the server's tfleet.toml".to_owned()
        } else {
            format!("the pools with tags are {}", tagged.join(", "))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    fn pool_for(team: &str, tags: &[(&str, &str)]) -> Result<String, String> {
        let config = Config::parse(
            r#"pools = [
                { name = "gpu", tags = { gpu = "yes", zone = "eu" } },
                { name = "vault", tags = { zone = "us" }, teams = ["ops"] },
                { name = "main", tags = { zone = "eu" }, default = true },
            ]"#,
        );
        let tags = tags.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        route(&config.unwrap().pools, &team.parse().unwrap(), &tags)
            .map(|pool| pool.name.to_string())
            .map_err(|problem| problem.message)
    }

    #[test]
    fn pool_needs_all_of_the_jobs_tags() {
        assert_eq!(pool_for("web", &[("gpu", "yes")]).unwrap(), "gpu");
        let refusal = pool_for("web", &[("gpu", "yes"), ("zone", "us")]).unwrap_err();
        assert_eq!(refusal, "no pool has the tags gpu=yes, zone=us");
    }

    #[test]
    fn untagged_job_skips_tagged_pools_unless_default() {
        assert_eq!(pool_for("web", &[]).unwrap(), "main");
    }

    #[test]
    fn tags_do_not_open_another_teams_pool() {
        assert_eq!(pool_for("ops", &[("zone", "us")]).unwrap(), "vault");
        assert!(pool_for("web", &[("zone", "us")]).is_err());
    }
}

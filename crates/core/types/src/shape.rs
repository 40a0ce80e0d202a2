//! The machine that a job asks for, in place of its pool's usual one.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Problem, checked_text, require};

checked_text!(
    /// An instance type or an image, as its provider names it.
    ShapeName,
    "instance type or image",
    |text| require(
        text.len() <= 200
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c)),
        "use 1 to 200 letters, digits or any of `._-:/`"
    )
);

/// The machine that a job asks for. Unset fields take the pool's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobShape {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<ShapeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub cpu: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub memory_mib: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub disk_gib: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ShapeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spot: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShapeKey {
    InstanceType,
    Cpu,
    MemoryMib,
    DiskGib,
    Image,
    Spot,
}

impl ShapeKey {
    pub const ALL: [Self; 6] =
        [Self::InstanceType, Self::Cpu, Self::MemoryMib, Self::DiskGib, Self::Image, Self::Spot];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::InstanceType => "instance_type",
            Self::Cpu => "cpu",
            Self::MemoryMib => "memory_mib",
            Self::DiskGib => "disk_gib",
            Self::Image => "image",
            Self::Spot => "spot",
        }
    }
}

impl JobShape {
    /// Whether no field is set, so that any of the pool's runners will do.
    pub fn is_usual(&self) -> bool {
        *self == Self::default()
    }

    pub fn get(&self, key: ShapeKey) -> Option<String> {
        match key {
            ShapeKey::InstanceType => self.instance_type.as_ref().map(ToString::to_string),
            ShapeKey::Cpu => self.cpu.as_ref().map(ToString::to_string),
            ShapeKey::MemoryMib => self.memory_mib.as_ref().map(ToString::to_string),
            ShapeKey::DiskGib => self.disk_gib.as_ref().map(ToString::to_string),
            ShapeKey::Image => self.image.as_ref().map(ToString::to_string),
            ShapeKey::Spot => self.spot.as_ref().map(ToString::to_string),
        }
    }

    /// Sets one field from `KEY=VALUE`.
    pub fn set(&mut self, pair: &str) -> Result<(), Problem> {
        let (name, value) =
            pair.split_once('=').ok_or_else(|| Problem::invalid("write it as KEY=VALUE"))?;
        let key = ShapeKey::ALL.into_iter().find(|key| key.as_str() == name).ok_or_else(|| {
            Problem::invalid(format!(
                "the keys are {}",
                ShapeKey::ALL.map(ShapeKey::as_str).join(", ")
            ))
        })?;
        let text = || value.parse().map(Some).map_err(|error| Problem::invalid(format!("{error}")));
        let number = || {
            value
                .parse()
                .map(Some)
                .map_err(|_| Problem::invalid(format!("`{name}` is a number from 1")))
        };
        match key {
            ShapeKey::InstanceType => self.instance_type = text()?,
            ShapeKey::Cpu => self.cpu = number()?,
            ShapeKey::MemoryMib => self.memory_mib = number()?,
            ShapeKey::DiskGib => self.disk_gib = number()?,
            ShapeKey::Image => self.image = text()?,
            ShapeKey::Spot => {
                self.spot =
                    Some(value.parse().map_err(|_| Problem::invalid("`spot` is true or false"))?)
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for JobShape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pair = |key: ShapeKey| Some(format!("{}={}", key.as_str(), self.get(key)?));
        f.write_str(&ShapeKey::ALL.into_iter().filter_map(pair).collect::<Vec<_>>().join(", "))
    }
}

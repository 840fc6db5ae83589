//! Lists each library's public API in `api/`, so that a review sees it change.
//!
//! It reads the sources, and so needs no build. The lint `unreachable_pub` makes sure that whatever is `pub`
//! there is public.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, ensure};
use syn::{
    Attribute, Fields, ImplItem, Item, ItemImpl, TraitItem, Type, Visibility, spanned::Spanned,
};

use crate::members::{self, Member};

const HEADER: &str =
    "# Written by `cargo xtask api`. Each line is promised for good, once it is released.\n";

pub(crate) fn write(root: &Path) -> Result<()> {
    fs::create_dir_all(root.join("api"))?;
    for member in members::libraries(root)? {
        fs::write(root.join(file(&member)), listing(root, &member)?)?;
    }
    Ok(())
}

pub(crate) fn check(root: &Path) -> Result<()> {
    for member in members::libraries(root)? {
        let stored = fs::read_to_string(root.join(file(&member))).unwrap_or_default();
        let is_current = stored == listing(root, &member)?;
        ensure!(
            is_current,
            "{} is stale; run `cargo xtask api`, and review the change",
            file(&member)
        );
    }
    Ok(())
}

fn file(member: &Member) -> String {
    format!("api/{}.txt", member.name)
}

fn listing(root: &Path, member: &Member) -> Result<String> {
    let mut items = Vec::new();
    read(&root.join("crates").join(&member.name).join("src"), &mut items)?;
    let features = member.features.keys().map(|name| format!("feature {name}"));
    let lines: Vec<String> = features.chain(lines(&items)).collect();
    Ok(format!("{HEADER}{}\n", lines.join("\n")))
}

fn read(path: &Path, items: &mut Vec<Item>) -> Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| read(&entry?.path(), items))?;
    } else if path.extension().is_some_and(|it| it == "rs") {
        let file = syn::parse_file(&fs::read_to_string(path)?);
        items.extend(file.with_context(|| format!("cannot parse {}", path.display()))?.items);
    }
    Ok(())
}

/// Each line begins with the name of the item that it belongs to.
fn lines(items: &[Item]) -> BTreeSet<String> {
    let public: Vec<(String, Vec<String>)> = items.iter().filter_map(of_item).collect();
    let impls = items
        .iter()
        .filter_map(|item| if let Item::Impl(block) = item { of_impl(block) } else { None });
    // A trait of ours may be implemented for any type, and any trait for a type of ours.
    let is_public = |name: &String| public.iter().any(|(it, _)| it == name);
    let impls: Vec<_> = impls
        .filter_map(|(names, lines)| Some((names.into_iter().find(is_public)?, lines)))
        .collect();
    let named = |(name, lines): &(String, Vec<String>)| {
        lines.iter().map(|it| format!("{name}: {it}")).collect::<Vec<_>>()
    };
    public.iter().chain(&impls).flat_map(named).collect()
}

fn of_item(item: &Item) -> Option<(String, Vec<String>)> {
    let (name, lines) = match item {
        Item::Struct(it) if is_pub(&it.vis) => {
            let head = format!("{}struct{}", attributes(&it.attrs), text(&it.generics));
            let fields = it.fields.iter().filter(|field| is_pub(&field.vis)).map(field);
            (&it.ident, [head].into_iter().chain(fields).collect())
        }
        Item::Enum(it) if is_pub(&it.vis) => {
            let head = format!("{}enum{}", attributes(&it.attrs), text(&it.generics));
            let variants = it.variants.iter().map(|it| {
                format!("variant {}{}{}", attributes(&it.attrs), it.ident, fields(&it.fields))
            });
            (&it.ident, [head].into_iter().chain(variants).collect())
        }
        Item::Trait(it) if is_pub(&it.vis) => {
            let head = format!("trait{} {}", text(&it.generics), text(&it.supertraits));
            let member = |item: &TraitItem| {
                if let TraitItem::Fn(it) = item { text(&it.sig) } else { text(item) }
            };
            (
                &it.ident,
                [head.trim_end().into()].into_iter().chain(it.items.iter().map(member)).collect(),
            )
        }
        Item::Fn(it) if is_pub(&it.vis) => {
            (&it.sig.ident, vec![attributes(&it.attrs) + &text(&it.sig)])
        }
        Item::Type(it) if is_pub(&it.vis) => {
            (&it.ident, vec![format!("type{} = {}", text(&it.generics), text(&it.ty))])
        }
        Item::Const(it) if is_pub(&it.vis) => (&it.ident, vec![format!("const {}", text(&it.ty))]),
        // The modules that hold the pages of the manual exist only for rustdoc, and have no items.
        Item::Mod(it) if it.content.as_ref().is_some_and(|it| it.1.is_empty()) => return None,
        Item::Mod(it) if is_pub(&it.vis) && it.ident != "manual" => (&it.ident, vec!["mod".into()]),
        Item::Use(it) if is_pub(&it.vis) && !text(&it.tree).contains("::") => {
            return Some((text(&it.tree), vec!["re-exported crate".into()]));
        }
        _ => return None,
    };
    Some((name.to_string(), lines))
}

/// The names of its type and its trait, and its lines.
fn of_impl(block: &ItemImpl) -> Option<(Vec<String>, Vec<String>)> {
    let last = |path: &syn::Path| path.segments.last().map(|it| it.ident.to_string());
    let mut names =
        Vec::from_iter(if let Type::Path(it) = &*block.self_ty { last(&it.path) } else { None });
    if let Some((_, path, _)) = &block.trait_ {
        names.extend(last(path));
        return Some((names, vec![format!("impl {} for {}", text(path), text(&block.self_ty))]));
    }
    let line = |item: &ImplItem| match item {
        ImplItem::Fn(it) if is_pub(&it.vis) => Some(attributes(&it.attrs) + &text(&it.sig)),
        ImplItem::Const(it) if is_pub(&it.vis) => {
            Some(format!("const {}: {}", it.ident, text(&it.ty)))
        }
        _ => None,
    };
    let lines: Vec<String> = block.items.iter().filter_map(line).collect();
    (!lines.is_empty()).then_some((names, lines))
}

fn is_pub(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn field(field: &syn::Field) -> String {
    field.ident.iter().map(|name| format!("{name}: ")).chain([text(&field.ty)]).collect()
}

fn fields(fields: &Fields) -> String {
    let all = fields.iter().map(field).collect::<Vec<_>>().join(", ");
    match fields {
        Fields::Named(_) => format!(" {{ {all} }}"),
        Fields::Unnamed(_) => format!("({all})"),
        Fields::Unit => all,
    }
}

/// Those that a program can depend on.
fn attributes(all: &[Attribute]) -> String {
    let counts = |it: &&Attribute| {
        ["cfg", "derive", "non_exhaustive"].iter().any(|name| it.path().is_ident(name))
    };
    all.iter().filter(counts).map(|it| text(it) + " ").collect()
}

/// The source on one line, however rustfmt has broken it.
fn text(node: &impl Spanned) -> String {
    let source = node.span().source_text().unwrap_or_default();
    let line = source.split_whitespace().collect::<Vec<_>>().join(" ");
    line.replace("( ", "(").replace(", )", ")").trim_end_matches(',').into()
}

#[test]
fn only_what_is_public_is_listed() {
    let source = "#[derive(Clone)] pub struct A<T> { pub b: T, c: u8 } struct Hidden;
        impl<T> A<T> { pub fn d(\n&self,\n) -> u8 { 1 } pub(crate) fn e() {} }
        impl Drop for Hidden {} impl Drop for A<u8> {} pub enum F { G(u8) }";
    let expected = [
        "A: #[derive(Clone)] struct<T>",
        "A: b: T",
        "A: fn d(&self) -> u8",
        "A: impl Drop for A<u8>",
        "F: enum",
        "F: variant G(u8)",
    ];
    assert_eq!(Vec::from_iter(lines(&syn::parse_file(source).unwrap().items)), expected);
}

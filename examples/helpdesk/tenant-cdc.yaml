# yaml-language-server: $schema=../../tenant-cdc.schema.json
# A made-up help desk on MySQL. Each workspace is a store. README.md has the commands to run.

# The state, the lake and one DuckDB file per tenant go here.
data_dir: ./data

sources:
  helpdesk:
    type: file
    path: ./events
    # All customers share one database, so no account is declared, and the store alone gives the tenant.
# These events have no schema wrapper, so `columns` gives the types.
tables:
  # These name their store.
  tickets: { key: id, store: workspace, columns: { id: bigint } }
  contacts: { key: id, store: workspace, columns: { id: bigint } }
  members: { key: id, store: workspace, columns: { id: bigint } }

  # A message goes wherever its ticket goes. MySQL logs no cascaded deletes, so on_delete makes up for them.
  messages:
    key: id
    columns: { id: bigint }
    parent: { table: tickets, via: ticket_id, on_delete: cascade }

  # A private note reaches no customer. MySQL writes false as 0, and either matches.
  notes:
    key: id
    columns: { id: bigint, private: boolean }
    parent: { table: tickets, via: ticket_id, on_delete: cascade }
    where: { private: false }

  # A tagging is of a ticket or of a contact. Their ids overlap, so the type must choose the parent.
  taggings:
    key: id
    columns: { id: bigint }
    parent:
      - { table: tickets, via: taggable_id, when: { taggable_type: Ticket } }
      - { table: contacts, via: taggable_id, when: { taggable_type: Contact } }

  # A user goes to each workspace that they are a member of. The collation of logins disregards case.
  # Claim only through a column that the application checks: whoever can write members.login can read any user.
  users:
    key: login
    columns: { login: text }
    ignore_case: true
    claimed_by: [{ table: members, via: login }]

  # A user may have several owners. all_owners confirms that each of them may see the avatar too.
  avatars:
    key: id
    columns: { id: bigint }
    parent: { table: users, via: login, all_owners: true }

  # Every tenant gets these.
  priorities: { key: code, shared: true, columns: { hours: integer } }

  # A template is a workspace's own, or else a built-in one for everybody.
  templates:
    key: id
    columns: { id: bigint }
    store: workspace
    shared: { when: { workspace: null } }

// Updates the page in place. A node that stays keeps its selection and its focus, and all around it moves on.

/**
 * Makes `parent` show `wanted`. An element with a `data-key` is matched by that, and any other by its place.
 * @param {Node} parent
 * @param {(Node | null | false)[]} wanted
 */
export function patch(parent, wanted) {
  const [present, future] = [[...parent.childNodes], wanted.filter(Boolean)].map(byIdentity);
  for (const [identity, node] of present) {
    if (!future.has(identity)) {
      node.remove();
    }
  }
  // Moving a node ends its selection, so the others move around a selected one.
  const anchor = getSelection().anchorNode;
  let place = parent.firstChild;
  for (const [identity, model] of future) {
    const node = present.get(identity);
    if (node) {
      update(node, model);
    }
    if (node === place || node?.contains(anchor)) {
      place = node.nextSibling;
    } else {
      parent.insertBefore(node ?? model, place);
    }
  }
}

/**
 * @param {Node[]} nodes
 * @returns {Map<string, Node>}
 */
function byIdentity(nodes) {
  const counts = new Map();
  const identify = (node) => {
    const kind = `${node.nodeName} ${node.dataset?.key}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [`${counts.get(kind)} ${kind}`, node];
  };
  return new Map(nodes.map(identify));
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function update(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) {
      node.data = model.data;
    }
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    // Whether a `details` is open is the reader's choice.
    if (name === "open" || value === node.getAttribute(name)) {
      continue;
    }
    if (name === "style") {
      // The content security policy forbids setting this attribute.
      node.style.cssText = model.style.cssText;
    } else if (value === null) {
      node.removeAttribute(name);
    } else {
      node.setAttribute(name, value);
    }
  }
  patch(node, [...model.childNodes]);
}

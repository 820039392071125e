#pragma once

namespace utracefs::cli {

/// Gives a flame graph its zoom, search and details. It handles names only as `textContent`, so
/// that none is ever taken for markup.
inline constexpr const char* kFlameGraphScript = R"js(
'use strict';
const svg = document.documentElement;
const byId = id => document.getElementById(id);
const numbers = text => text.split(' ').map(Number);
const [flame, margin, row, header, footer, character, inset, least] = numbers(svg.dataset.layout);
const frames = Array.from(byId('frames').children, element => {
  const [start, total, depth] = numbers(element.dataset.frame);
  const [title, rect, label] = element.children;
  const details = title.textContent;
  const name = details.slice(0, details.lastIndexOf(' ('));
  return {element, rect, label, details, name, start, total, depth, end: start + total};
});
const root = frames[0];

function fitted(text, width) {
  const room = Math.floor((width - 2 * inset) / character);
  if (room >= text.length) return text;
  return room < 4 ? '' : text.slice(0, room - 2) + '..';
}

function zoom(focus) {
  let rows = 1;
  for (const frame of frames) {
    const isCaller = frame.depth < focus.depth;
    const start = Math.max(frame.start, focus.start);
    const width = (Math.min(frame.end, focus.end) - start) * flame / focus.total;
    const shown = width >= least;
    frame.element.setAttribute('display', shown ? 'inline' : 'none');
    if (!shown) continue;
    const x = (start - focus.start) * flame / focus.total;
    frame.element.setAttribute('transform', `translate(${x} ${-(frame.depth + 1) * row})`);
    frame.element.classList.toggle('caller', isCaller);
    frame.rect.setAttribute('width', width);
    frame.label.textContent = fitted(frame.name, width);
    rows = Math.max(rows, frame.depth + 1);
  }
  // The picture only grows, so that the frame under the pointer stays where it is if it can.
  const height = Math.max(svg.height.baseVal.value, header + rows * row + footer);
  svg.setAttribute('height', height);
  svg.setAttribute('viewBox', `0 0 ${flame + 2 * margin} ${height}`);
  byId('base').setAttribute('transform', `translate(${margin} ${height - footer})`);
}

function matcher(text) {
  let pattern = null;
  try {
    pattern = new RegExp(text, 'i');
  } catch {}
  return name => name.includes(text) || (pattern !== null && pattern.test(name));
}

function search(text) {
  const matches = matcher(text);
  const found = frames.filter(frame =>
    frame.element.classList.toggle('found', text !== '' && frame !== root && matches(frame.name)));
  let covered = 0;
  let reached = 0;
  for (const frame of found.sort((a, b) => a.start - b.start)) {
    covered += Math.max(0, frame.end - Math.max(frame.start, reached));
    reached = Math.max(reached, frame.end);
  }
  const share = (100 * covered / (root.total || 1)).toFixed(2);
  matched.textContent = text === '' ? '' : `Matched: ${share}%`;
}

function add(parent, namespace, tag, attributes) {
  const element = parent.appendChild(document.createElementNS(namespace, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const right = margin + flame;
const box = add(svg, svg.namespaceURI, 'foreignObject', {x: right - 300, y: 6, width: 300, height: 28});
const input = add(box, 'http://www.w3.org/1999/xhtml', 'input', {
  id: 'search', placeholder: 'Search: text or a regular expression',
  style: 'box-sizing: border-box; width: 100%; font: inherit; padding: 3px'});
const matched = add(svg, svg.namespaceURI, 'text', {id: 'matched', x: right, y: 46, 'text-anchor': 'end'});
byId('note').textContent += ' Click to zoom; Esc resets.';

input.oninput = () => search(input.value);
for (const frame of frames) {
  frame.element.onclick = () => zoom(frame);
  frame.element.onmouseenter = () => byId('details').textContent = frame.details;
}
window.onkeydown = event => {
  if (event.key === 'Escape') {
    search(input.value = '');
    zoom(root);
  } else if (event.key === 'f' && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    input.focus();
  }
};
)js";

}  // namespace utracefs::cli

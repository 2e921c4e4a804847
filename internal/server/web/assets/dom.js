// The view library. A template makes elements and text nodes, never markup from a string.
import htm from './libraries/htm/htm.js';
import { h } from './libraries/preact/preact.js';

export { createContext, render } from './libraries/preact/preact.js';
export { useContext, useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } from './libraries/preact/hooks.js';

/** @typedef {object | string | number | boolean | null | undefined} View What a template returns, or any other child of an element. */

/** @type {(strings: TemplateStringsArray, ...values: unknown[]) => View} */
export const html = htm.bind(h);

/** Joins the class names that are not false or empty. @param {unknown[]} names */
export const classes = (...names) => names.filter(Boolean).join(' ');

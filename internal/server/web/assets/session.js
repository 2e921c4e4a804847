// Who is signed in. The pages hide what the server would refuse them; the server decides.
/** @import {Role, Session} from './types.js' */
import { createContext, useContext } from './dom.js';

export const SessionContext = createContext(/** @type {Session} */ ({ local: false }));

export const useSession = () => useContext(SessionContext);

const ROLES = ['viewer', 'operator', 'admin'];

/** @param {Role} role */
export const useMay = (role) => ROLES.indexOf(useSession().token?.role ?? '') >= ROLES.indexOf(role);
